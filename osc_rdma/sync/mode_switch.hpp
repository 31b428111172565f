#pragma once

#include <chrono>
#include <vector>

#include "osc_rdma/message/wire.hpp"
#include "osc_rdma/peer/dispatcher.hpp"

namespace farside::osc {

/// Ends a phase of a window's GlobalLock. The nodes' first ranks form a tree, down which its root
/// closes the phase to new claims, and up which it hears when the old ones have gone. In a window
/// on one node, a rank that waits does it all by itself.
///
/// A holder may be waiting for a rank that the closed phase keeps out. So after a while the phase
/// opens again, and stays open until the holders of that moment have left. The next attempt has
/// twice the patience, which bounds the wait for the other mode.
class ModeSwitch final : private DeferredWork, NonMovable {
public:
    /// Unless `by_node`, each rank counts as a node.
    ModeSwitch(const PeerTable& peers, Dispatcher& dispatcher, bool by_node);
    ~ModeSwitch() { dispatcher_.engine().cancel(*this); }

    /// Sees to it that `phase` ends. The caller repeats this until it has.
    void request(Phase phase);
    /// Has those ranks checked for life on which the switch depends.
    void watch();
    void on_message(int peer, ByteView body);
    /// The sender's `by_node`, for a rank that is still to learn it from the window's creation.
    static bool is_by_node(ByteView message) { return wire::take<Message>(message).by_node != 0; }

private:
    using Clock = std::chrono::steady_clock;

    enum class Step : std::uint8_t {
        // Up the tree.
        request,
        drained,
        still_held,
        // Down.
        close,
        reopen,
        open_next,  // keep last
    };
    struct Message {
        Phase phase;
        std::uint32_t failures;  ///< of this switch, so far
        Step step;
        std::uint8_t by_node;
        std::array<std::uint8_t, 2> padding{};
    };

    bool run_deferred() noexcept override;
    void take(Step step);
    void advance();
    [[nodiscard]] bool is_claimed(Phase claim) const noexcept;
    void tell(int rank, Step step, Phase phase);

    const PeerTable& peers_;
    Dispatcher& dispatcher_;
    const bool by_node_;
    std::vector<int> neighbours_;  ///< the node's ranks, this one included, in order
    GlobalLockState* node_;
    int parent_ = no_rank;  ///< the node's first rank, or for that one its parent in the tree
    std::vector<int> children_;

    Phase requested_;           ///< the last whose end has been asked for
    std::optional<Step> step_;  ///< `close` or `reopen`, until this subtree has answered it
    std::size_t unanswered_ = 0;
    bool still_held_ = false;
    std::uint32_t failures_ = 0;
    Clock::time_point deadline_;
    Clock::time_point next_watch_;
};

}  // namespace farside::osc
