#include "osc_rdma/peer/dispatcher.hpp"

#include <algorithm>
#include <bit>

#include "opal/log.hpp"
#include "osc_rdma/peer/peer_traffic.hpp"
#include "osc_rdma/window/inspector.hpp"

namespace farside::osc {

Dispatcher::Dispatcher(Engine& engine, PeerTable& peers, OwnMemory& memory) noexcept
    : errors(peers), engine_(engine), peers_(peers), memory_(memory) {
    ++engine.windows;
}

Dispatcher::~Dispatcher() {
    const auto guard = engine_.lock();
    engine_.remove_window(name_);
    --engine_.windows;
    for (WindowPeer& peer : peers_.records()) peer.traffic.reset();
    if (memory_.has_device_memory()) engine_.staging().drain();
    memory_.withdraw(in_use);
}

bool Dispatcher::take_name(std::uint32_t name) {
    engine_.remove_window(std::exchange(name_, Engine::no_window));
    if (engine_.add_window(name, *this)) name_ = name;
    return name_ != Engine::no_window;
}

void Dispatcher::for_each_traffic(auto visit) {
    for (WindowPeer& peer : peers_.records()) {
        if (peer.traffic) visit(*peer.traffic);
    }
}

[[gnu::noinline]] PeerTraffic& Dispatcher::start_traffic(int rank) {
    WindowPeer& peer = peers_[rank];
    Link& link = engine_.router().link(peers_.group(), rank, peers_.uses_only_network());
    peer.traffic = std::make_unique<PeerTraffic>(*this, peer, link, memory_);
    return *(peer.appendable = peer.traffic.get());
}

void Dispatcher::watch(int rank) {
    if (rank != peers_.self()) with(rank).watch();
}

void Dispatcher::watch_known_peers() {
    watch((peers_.self() + 1) % peers_.size());
    for_each_traffic([](PeerTraffic& traffic) { traffic.watch(); });
}

void Dispatcher::on_delay(int rank, unsigned delays) {
    watch(rank);
    // At doubling intervals, since the peer may only be slow.
    if (rank != peers_.self() && std::has_single_bit(delays)) with(rank).ring_if_owed();
}

[[gnu::noinline]] void Dispatcher::Wait::start_timing() noexcept {
    state_.since = LongWait::Clock::now();
    dispatcher_.contended_ = no_rank;
}

[[gnu::noinline]] void Dispatcher::Wait::on_delay() noexcept {
    if (!dispatcher_.engine_.stall_component() || !dispatcher_.in_use) return;
    const auto now = LongWait::Clock::now();
    if (state_.since == LongWait::Clock::time_point()) state_.since = now;
    if (now - state_.since < LongWait::shortest) return;
    is_long_ = true;
    attempt([&] { dispatcher_.inspector->monitor().on_long_wait(state_); });
}

[[gnu::noinline]] void Dispatcher::Wait::finish() noexcept {
    if (is_long_) attempt([&] { dispatcher_.inspector->monitor().on_wait_over(state_); });
    if (!dispatcher_.observer) return;
    const bool met_lock = state_.cause == Cause::transfer && state_.rank != no_rank &&
                          dispatcher_.contended_ == state_.rank;
    dispatcher_.observer->on_wait(met_lock ? Cause::lock : state_.cause, state_.rank,
                                  LongWait::Clock::now() - state_.since);
}

void Dispatcher::receive(std::uint64_t sender, ByteView message) noexcept try {
    const auto source = static_cast<int>(load<wire::Header>(message.data()).source);
    if (source < 0 || source >= peers_.size()) return;
    PeerTraffic* traffic = find(source);
    const Identity& identity =
        traffic ? traffic->channel.link().process.identity : peers_.group().identity(source);
    if (identity.name == sender) (traffic ? *traffic : start_traffic(source)).receive(message);
} catch (...) {
    fail_window();
}

void Dispatcher::on_process_failed(const Process& process, Status status,
                                   std::string_view why) noexcept try {
    for (int rank = 0; rank < peers_.size(); ++rank) {
        if (peers_.group().identity(rank).name == process.identity.name)
            fail(status, "lost contact with ", process.identity.describe(), ": ", why, ".");
    }
} catch (...) {
    fail_window();
}

void Dispatcher::tick() noexcept try {
    if (!in_use) return;
    // The lock doesn't say which of the ranks that can map it are holding it.
    const bool lock_contended = !errors.failed() && memory_.control().lock.contended();
    if (lock_contended) {
        for (const WindowPeer* neighbour : peers_.neighbours()) watch(neighbour->rank);
        watch_remote_holders();
    }
    for_each_traffic([&](PeerTraffic& traffic) { traffic.tick(lock_contended); });
} catch (...) {
    fail_window();
}

/// The lock names only a sole holder. While several keep it, all ranks are watched in turn.
void Dispatcher::watch_remote_holders() {
    constexpr int ranks_at_once = 64;
    const std::uint64_t marks = memory_.control().lock.remote_marks();
    ticks_with_those_marks_ =
        std::exchange(remote_marks_, marks) == marks ? ticks_with_those_marks_ + 1 : 0;
    if (const std::optional<int> holder = WindowLock::sole_remote_holder(marks)) {
        if (*holder < peers_.size()) watch(*holder);
    } else if (marks != 0 && ticks_with_those_marks_ != 0) {
        const std::int64_t turn = ticks_with_those_marks_ / (2 * Engine::ticks_per_timeout);
        for (int index = 0; index < std::min(ranks_at_once, peers_.size()); ++index)
            watch(static_cast<int>((turn * ranks_at_once + index) % peers_.size()));
    }
}

void Dispatcher::await_transports() {
    const auto is_transferring = [](const WindowPeer& peer) {
        return peer.traffic && peer.traffic->rdma.busy();
    };
    engine_.wait_until([&] { return std::ranges::none_of(peers_.records(), is_transferring); },
                       [] {});
}

[[gnu::cold, gnu::noinline]] void Dispatcher::fail_window() noexcept {
    if (errors.failed()) return;
    errors.note_failure();
    bool failed_requests = false;
    for_each_traffic([&](PeerTraffic& each) { failed_requests |= each.abort(errors.failure()); });
    // A request carries only a status, so the reason has no other way to the user.
    if (failed_requests) warn(errors.failure_text());
}

}  // namespace farside::osc
