#pragma once

#include "opal/queue.hpp"
#include "osc_rdma/message/origin.hpp"
#include "osc_rdma/remote/leases.hpp"

namespace farside::osc {

/// Sends one window's operations to one target by a transport's put, get and atomics.
class Rdma final : private Flight::Owner, NonMovable {
public:
    using Mark = std::size_t;

    Rdma(Channel& channel, Origin& origin, Leases& leases) noexcept
        : channel_(channel), origin_(origin), leases_(leases) {}
    ~Rdma();

    /// Starts a put or get, or returns false if RDMA can't do it.
    [[nodiscard]] bool try_transfer(const Operation& operation, Request* request);
    /// How many there have been since the last mark().
    [[nodiscard]] std::size_t recent_transfers() const noexcept {
        return in_flight_.pushed() - marked_;
    }
    /// Carries out, and waits for, an accumulate on aligned 64-bit words of registered memory.
    /// Returns false for any other, which no origin gives to the NIC.
    [[nodiscard]] bool try_atomics(const Operation& operation);

    /// Once reached, all transfers so far are complete at both ends.
    [[nodiscard]] Mark mark() noexcept { return marked_ = in_flight_.pushed(); }
    [[nodiscard]] bool reached(Mark mark) const noexcept { return in_flight_.popped() >= mark; }
    [[nodiscard]] bool busy() const noexcept { return !in_flight_.empty(); }
    void wait_for_all();

    /// For a window that has failed. Transfers go on until their transport lets go of their
    /// buffers,
    /// and their requests with them. Returns whether there is any such request.
    bool break_off() noexcept;

    /// The first failure since the last synchronisation that no request has reported.
    btl::Failure failure;

private:
    template <class Post>
    Flight::Outcome post_and_wait(const Leases::Lease& lease, Post&& post);
    template <class Post>
    void post(const Leases::Lease& lease, Request* request, Post&& post);
    void on_transfer_done(Flight& flight, const btl::Failure& outcome) noexcept override;

    const Leases::Lease* lease_for_word(std::int64_t offset);
    std::uint64_t atomic(std::int64_t offset, const btl::Atomic& atomic);
    std::uint64_t update_word(const Operation& operation, std::int64_t offset,
                              const std::byte* operand);

    Channel& channel_;
    Origin& origin_;
    Leases& leases_;
    Queue<Flight*> in_flight_;  ///< in the order of posting; the first is not done
    Mark marked_ = 0;
};

template <class Post>
void Rdma::post(const Leases::Lease& lease, Request* request, Post&& post) {
    Flight& flight = channel_.engine().new_flight();
    flight.owner = nullptr;
    flight.outcome = nullptr;
    flight.done = false;
    try {
        in_flight_.reserve_one();
        post(flight);
    } catch (...) {
        flight.recycle();
        throw;
    }
    flight.owner = this;
    flight.memory = lease.memory;
    flight.request = request;
    if (request) request->add_child();
    in_flight_.push(&flight);
}

template <class Post>
Flight::Outcome Rdma::post_and_wait(const Leases::Lease& lease, Post&& post) {
    Flight::Outcome outcome;
    this->post(lease, nullptr, [&](Flight& flight) {
        flight.outcome = &outcome;
        post(flight);
    });
    try {
        channel_.wait_until([&] { return outcome.known; });
    } catch (...) {
        channel_.board().break_down();  // which makes the transfer forget `outcome`
        throw;
    }
    return outcome;
}

}  // namespace farside::osc
