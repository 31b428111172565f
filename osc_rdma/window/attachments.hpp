#pragma once

#include <memory>
#include <vector>

#include "osc_rdma/peer/peer_table.hpp"
#include "osc_rdma/window/own_memory.hpp"

namespace farside::osc {

/// A dynamic window's memory that load and store can reach: this rank's Directory, and its views of
/// its neighbours'. Calls need the engine's lock.
class Attachments {
public:
    explicit Attachments(OwnMemory& memory) noexcept : memory_(memory) {}

    /// Lists a region, if it is in the arena and there is room. Messages reach the others.
    void publish(Interval bounds) noexcept;
    void withdraw(std::int64_t start) noexcept;

    /// Where the start of `wanted` is mapped, if one listed region of the rank's holds it all.
    [[nodiscard, gnu::always_inline]] std::byte* find(WindowPeer& peer, Interval wanted) {
        return peer.control && peer.control->has_directory.load() ? look_up(peer, wanted) : nullptr;
    }

private:
    std::byte* look_up(WindowPeer& peer, Interval wanted);

    OwnMemory& memory_;
    bool cannot_map_ = false;
};

}  // namespace farside::osc
