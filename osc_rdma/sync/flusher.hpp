#pragma once

#include <algorithm>
#include <vector>

#include "osc_rdma/peer/peer_traffic.hpp"

namespace farside::osc {

enum class Completeness : std::uint8_t {
    local,          ///< buffers may be reused, and results have arrived
    before_signal,  ///< and a message that is sent now arrives after the data
    remote,         ///< and the targets have the data
};

/// Completes a window's indirect operations. Its work is in proportion to the targets that have
/// had any, and it waits only for what came before the call, whatever other threads add meanwhile.
class Flusher {
public:
    Flusher(Dispatcher& dispatcher, DirectPath& direct) noexcept
        : dispatcher_(dispatcher), direct_(direct) {}

    /// To be called after each use of the traffic as an origin, before the lock is dropped.
    void note(PeerTraffic& traffic) {
        if (!traffic.listed) [[unlikely]]
            list(traffic);
    }

    // These throw only if the window fails, so that an epoch can be closed before its operations'
    // errors are raised.
    void complete(PeerTraffic& traffic, Completeness level);
    void complete_all(Completeness level) {
        if (!listed_.empty()) complete_listed(level);
    }

    /// Whether no other rank has operations to complete.
    [[nodiscard]] bool has_none_but(int rank) const noexcept {
        return std::ranges::all_of(listed_, [&](const PeerTraffic* traffic) {
            return traffic->channel.peer() == rank || traffic->is_idle();
        });
    }

    /// Throws the first unreported error of any operation.
    void raise_errors() {
        dispatcher_.errors.check();
        if (listed_.empty()) return;
        dispatcher_.errors.raise_deferred();
        unlist_idle();
    }

private:
    struct Goal {
        PeerTraffic* traffic;
        Origin::Mark messages;
        Rdma::Mark transfers;
    };

    void list(PeerTraffic& traffic);
    static Goal start(PeerTraffic& traffic, Completeness level);
    void await(const Goal& goal, Completeness level);
    void complete_listed(Completeness level);
    void unlist_idle();

    Dispatcher& dispatcher_;
    DirectPath& direct_;
    std::vector<PeerTraffic*> listed_;
    std::vector<Goal> spare_goals_;  ///< only its capacity matters
};

}  // namespace farside::osc
