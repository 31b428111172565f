#pragma once

#include "osc_rdma/remote/rdma.hpp"

namespace farside::osc {

/// Takes a peer's WindowLock by the adapter alone, in one round trip, if nobody is in the way.
class AdapterLock {
public:
    AdapterLock(Channel& channel, Rdma& rdma) noexcept : channel_(channel), rdma_(rdma) {}

    /// If this returns false, the caller queues for the lock by message.
    [[nodiscard]] bool try_acquire(LockKind kind) {
        Link& link = channel_.link();
        if (!link.protocols.has_atomics || !rdma_.lock_memory()) return false;
        const Rdma::Memory& memory = rdma_.lock_memory();
        channel_.wait_until([&] { return rdma_.reached(released_); });
        const std::uint64_t mark =
            WindowLock::remote_mark(kind, channel_.dispatcher().peers().self());
        const auto outcome =
            rdma_.post_and_wait(memory, sizeof(WindowLock::View), [&](RdmaOperation& operation) {
                link.port.atomic_then_get(link.peer, {btl::Atomic::Kind::fetch_add, mark}, *memory,
                                          WindowLock::marks_offset, operation.state.fetched,
                                          operation.state.outcome->data, 0, operation);
            });
        // The one rail for atomics has turned out to lead nowhere.
        if (outcome.failure.status == Status::unsupported)
            return link.protocols.has_atomics = false;
        rdma_.check(outcome, "taking the lock on");
        mark_ = mark;
        if (WindowLock::admits_remote(kind, outcome.fetched,
                                      load<WindowLock::View>(outcome.data.data())))
            return true;
        release();
        return false;
    }

    [[nodiscard]] bool is_held() const noexcept { return mark_ != 0; }

    /// Waits for nothing, unless only this thread can see to it that the release leaves.
    void release() {
        Link& link = channel_.link();
        const Rdma::Memory& memory = rdma_.lock_memory();
        link.port.end_batch();
        rdma_.post(memory, nullptr, [&](RdmaOperation& operation) {
            operation.state.is_essential = true;
            link.port.atomic(link.peer, {btl::Atomic::Kind::fetch_add, -std::exchange(mark_, 0)},
                             *memory, WindowLock::marks_offset, operation.state.fetched, operation);
        });
        released_ = rdma_.mark();
        if (!channel_.engine().settings().progress_thread) rdma_.wait_for_all();
    }

private:
    Channel& channel_;
    Rdma& rdma_;
    std::uint64_t mark_ = 0;
    Rdma::Mark released_ = 0;
};

}  // namespace farside::osc
