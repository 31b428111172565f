#pragma once

#include "opal/queue.hpp"
#include "osc_rdma/leases.hpp"
#include "osc_rdma/origin.hpp"

namespace farside::osc {

/// Sends one window's operations to one target by a transport's put, get and atomics.
class Rdma final : private Transfer::Owner {
public:
    using Mark = std::size_t;

    Rdma(Channel& channel, Origin& origin, Leases& leases) noexcept
        : channel_(channel), window_(channel.window()), origin_(origin), leases_(leases) {}
    Rdma(const Rdma&) = delete;
    Rdma& operator=(const Rdma&) = delete;
    ~Rdma();

    /// Starts a put or get, or returns false if messages would do better or RDMA can't do it.
    [[nodiscard]] bool try_transfer(const Operation& operation, Request* request) {
        return operation.size >= least_size_ && consider_transfer(operation, request);
    }
    /// Whether try_transfer() is sure to decline a short operation of that size.
    [[nodiscard]] bool declines(std::size_t size) const noexcept {
        return origin_.has_batch() || size < least_size_;
    }
    /// Carries out, and waits for, an accumulate on aligned 64-bit words of registered memory.
    /// Returns false for any other, which no origin gives to the NIC.
    [[nodiscard]] bool try_atomics(const Operation& operation);

    /// Once reached, all transfers so far are complete at both ends.
    [[nodiscard]] Mark mark() noexcept {
        small_transfers_ = 0;
        return in_flight_.pushed();
    }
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
    bool consider_transfer(const Operation& operation, Request* request);
    bool is_worthwhile(const Operation& operation);
    template <class Post>
    Transfer::Outcome post_and_wait(const Leases::Lease& lease, Post&& post);
    template <class Post>
    void post(const Leases::Lease& lease, Request* request, Post&& post);
    void on_transfer_done(Transfer& transfer, const btl::Failure& outcome) noexcept override;

    const Leases::Lease* lease_for_word(std::int64_t offset);
    std::uint64_t atomic(std::int64_t offset, const btl::Atomic& atomic);
    std::uint64_t update_word(const Operation& operation, std::int64_t offset,
                              const std::byte* operand);

    Channel& channel_;
    WindowState& window_;
    Origin& origin_;
    Leases& leases_;
    Queue<Transfer*> in_flight_;    ///< in the order of posting; the first is not done
    std::size_t least_size_ = 1;    ///< that could be worthwhile, once that is known
    unsigned small_transfers_ = 0;  ///< since the last synchronisation
};

template <class Post>
void Rdma::post(const Leases::Lease& lease, Request* request, Post&& post) {
    Transfer& transfer = window_.engine.new_transfer();
    transfer.owner = nullptr;
    transfer.outcome = nullptr;
    transfer.done = false;
    try {
        in_flight_.reserve_one();
        post(transfer);
    } catch (...) {
        transfer.recycle();
        window_.engine.tally().count_error();
        throw;
    }
    transfer.owner = this;
    transfer.memory = lease.memory;
    transfer.request = request;
    if (request) request->add_child();
    in_flight_.push(&transfer);
}

template <class Post>
Transfer::Outcome Rdma::post_and_wait(const Leases::Lease& lease, Post&& post) {
    Transfer::Outcome outcome;
    this->post(lease, nullptr, [&](Transfer& transfer) {
        transfer.outcome = &outcome;
        post(transfer);
    });
    try {
        window_.wait_for(channel_.peer(), [&] { return outcome.known; });
    } catch (...) {
        window_.break_down_on_exception();  // which makes the transfer forget `outcome`
        throw;
    }
    return outcome;
}

}  // namespace farside::osc
