#include "osc_rdma/sync/global_lock.hpp"

namespace farside::osc {

void GlobalLock::set_up(bool by_node) {
    by_node_ = by_node;
    own_ = &peers_.own().control->global_lock;
    node_ = by_node ? &peers_.neighbours().front()->control->global_lock : own_;
}

ModeSwitch& GlobalLock::mode_switch() {
    if (!switch_) switch_ = std::make_unique<ModeSwitch>(peers_, dispatcher_, by_node_);
    return *switch_;
}

void GlobalLock::acquire(LockKind kind, int target) {
    // This rank's own shared locks may be yet to reach their targets.
    dispatcher_.wait_until([&] { return users_ == 0 || kind_ == kind; }, [] {});
    ++users_;
    kind_ = kind;
    dispatcher_.wait_until([&] { return held_ || (held_ = poll()); },
                           [&] { mode_switch().watch(); }, Cause::lock, target);
}

/// A claim on the next phase keeps that phase from ending, so no waiter can miss its turn.
bool GlobalLock::poll() {
    const Phase now = node_->phase.load();
    const Phase claimed = own_->claim.load(std::memory_order_relaxed).unmarked();
    if (claimed == now.unmarked()) return true;
    if (claimed != now.next()) {
        if (now.mode() == kind_ && now.is_marked()) return false;
        const Phase wanted = now.mode() == kind_ ? now : now.next();
        own_->claim.store(wanted);
        if (node_->phase.load() != now) {
            own_->claim.store({}, std::memory_order_relaxed);
            return false;
        }
        if (wanted == now) return true;
    }
    mode_switch().request(now.unmarked());
    return false;
}

}  // namespace farside::osc
