#pragma once

#include <map>

#include "osc_rdma/message/channel.hpp"

namespace farside::osc {

/// The keys to memory that two ranks of a window lend each other for RDMA. An origin asks for a
/// region's key on first use and keeps it; a target takes it back before it detaches the region,
/// so no key is ever stale.
class Leases {
public:
    struct Lease {
        Interval bounds;
        bool registered;                ///< by its owner, for all origins alike
        Ref<btl::RemoteMemory> memory;  ///< null if RDMA can't reach it from here
    };

    Leases(Channel& channel, OwnMemory& memory) noexcept : channel_(channel), memory_(memory) {}

    /// The peer's region that holds all of `wanted`, or null if no one region does. May wait for
    /// the peer; the result is good until the next wait.
    const Lease* borrow(Interval wanted);

    /// Asks the peer to give up its key to the region at `start`.
    void revoke(std::int64_t start);
    [[nodiscard]] bool all_returned() const noexcept { return revocations_ == 0; }

    void on_message(wire::Subject subject, ByteView body);

private:
    [[nodiscard]] const Lease* find(std::int64_t offset) const noexcept;
    void lend(const wire::LeaseQuery& query);
    void keep(ByteView body);

    Channel& channel_;
    OwnMemory& memory_;
    std::map<std::int64_t, Lease> borrowed_;
    std::uint64_t queries_ = 0;
    std::uint64_t answers_ = 0;
    std::uint64_t revocations_ = 0;  ///< unanswered
};

}  // namespace farside::osc
