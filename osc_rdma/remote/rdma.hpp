#pragma once

#include "opal/queue.hpp"
#include "osc_rdma/message/origin.hpp"
#include "osc_rdma/remote/remote_key_cache.hpp"

namespace farside::osc {

/// Sends one window's operations to one target by a transport's put, get and atomics.
class Rdma final : private RdmaOperation::Owner, NonMovable {
public:
    using Mark = std::size_t;
    using Memory = Ref<btl::RemoteMemory>;

    Rdma(Channel& channel, Origin& origin, RemoteKeyCache& keys) noexcept
        : channel_(channel), origin_(origin), keys_(keys) {}
    ~Rdma();

    // Each starts an operation, or returns false if RDMA can't do it.
    /// A put or get of one block, or of long ones.
    [[nodiscard]] bool try_transfer(const Operation& operation, Request* request);
    [[nodiscard]] bool try_block(Direction direction, std::byte* local, const Run& remote,
                                 Request* request);
    /// An accumulate on aligned 64-bit words of registered memory. No origin gives any other to
    /// the NIC.
    [[nodiscard]] bool try_atomics(const Operation& operation, Request* request);

    /// Once reached, all operations so far are complete at both ends.
    [[nodiscard]] Mark mark() noexcept { return marked_ = in_flight_.pushed(); }
    [[nodiscard]] bool reached(Mark mark) const noexcept { return in_flight_.popped() >= mark; }
    /// Whether their buffers are the program's again.
    [[nodiscard]] bool reached_locally(Mark mark) noexcept;
    /// How many operations there have been since the last mark().
    [[nodiscard]] std::size_t recent() const noexcept { return in_flight_.pushed() - marked_; }
    [[nodiscard]] bool busy() const noexcept { return !in_flight_.empty(); }
    void wait_for_all();

    /// The peer's WindowLock; null unless the adapter can take it.
    const Memory& lock_memory();
    /// `start(operation)` gives it to the port.
    template <class Start>
    void post(const Memory& memory, Request* request, Start&& start);
    /// The outcome has `size` bytes of data for the operation to fill.
    template <class Start>
    RdmaOperation::Outcome post_and_wait(const Memory& memory, std::size_t size, Start&& start);
    /// Throws if the outcome of `what` is a failure.
    void check(const RdmaOperation::Outcome& outcome, const char* what) const;

    /// For a window that has failed. Operations go on until their transport lets go of their
    /// buffers, and their requests with them. Returns whether there is any such request.
    bool abort() noexcept;

private:
    using RemoteRegion = RemoteKeyCache::RemoteRegion;

    void on_done(RdmaOperation& operation, const btl::Failure& failure) noexcept override;
    void read_directory();
    /// The one that holds all of `wanted`, or null. It is good until the next wait.
    const RemoteRegion* find_region(Interval wanted, bool may_query = true);
    void await_room();
    bool transfer(Direction direction, std::byte* local, std::size_t size, const Memory& memory,
                  std::uint64_t offset, Request* request);

    // rdma_atomics.cpp
    const RemoteRegion* region_of_word(std::int64_t offset);
    void await_word(std::int64_t offset, bool commutes);
    void start_atomic(std::int64_t offset, const btl::Atomic& atomic, void* result,
                      Request* request);
    std::uint64_t atomic(std::int64_t offset, const btl::Atomic& atomic);
    std::uint64_t update_word(const Operation& operation, std::int64_t offset,
                              const std::byte* operand);

    Channel& channel_;
    Origin& origin_;
    RemoteKeyCache& keys_;
    Queue<RdmaOperation*> in_flight_;  ///< in the order of posting; the first is not done
    Mark marked_ = 0;
    Mark buffers_free_ = 0;  ///< at least up to here
    bool has_read_directory_ = false;
    Memory lock_memory_;
};

template <class Start>
void Rdma::post(const Memory& memory, Request* request, Start&& start) {
    RdmaOperation& operation = channel_.engine().new_rdma_operation();
    try {
        in_flight_.reserve_one();
        start(operation);
    } catch (...) {
        operation.recycle();
        throw;
    }
    operation.state.owner = this;
    operation.state.memory = memory;
    operation.state.request = request;
    if (request) request->add_child();
    in_flight_.push(&operation);
}

template <class Start>
RdmaOperation::Outcome Rdma::post_and_wait(const Memory& memory, std::size_t size, Start&& start) {
    const auto outcome = std::make_shared<RdmaOperation::Outcome>();
    outcome->data.resize(size);
    post(memory, nullptr, [&](RdmaOperation& operation) {
        operation.state.outcome = outcome;
        start(operation);
    });
    channel_.wait_until([&] { return outcome->known; });
    return std::move(*outcome);
}

}  // namespace farside::osc
