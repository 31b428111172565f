// Telling a peer that is stopped or busy from one that is dead or cut off.

#include <algorithm>
#include <new>

#include "btl_ofi/context.hpp"

namespace farside::btl::ofi {
namespace {

constexpr std::chrono::milliseconds watch_interval{100};
constexpr std::chrono::seconds keepalive_interval{1};
/// Longer than a first contact takes on a busy fabric, so that a large job's start sends no probes.
constexpr std::chrono::seconds probe_after{2};

}  // namespace

bool Context::is_alive(Endpoint& endpoint, std::chrono::seconds silence) noexcept {
    auto& peer = static_cast<Peer&>(endpoint);
    if (peer.failure) return false;
    if (provider_.kind == Provider::Kind::shared_memory)
        return peer.monitor.look_for_process() == 0;
    if (provider_.kind == Provider::Kind::sockets &&
        oob::tcp_link_is_cut(socket_address_in(address_.name), peer.monitor.listener(), silence)) {
        return false;
    }
    // A kernel or an adapter notices a loss only when it has something to deliver.
    const auto now = Clock::now();
    send_keepalive(peer, now, keepalive_interval);
    if (peer.failure) return false;
    if (!provider_.needs_stop_detector()) return true;
    // ofi_rxm's atomics wait for the peer's software, and all else for its adapter.
    const bool adapter_will_tell = provider_.kind == Provider::Kind::verbs &&
                                   (peer.keepalive_accepted || peer.operations > peer.atomics);
    return adapter_will_tell || may_be_stopped(peer, now);
}

int Context::why_refused_for_good(Peer& peer) noexcept {
    // With nothing in flight to fill a queue, a provider that has connected refuses only while it
    // connects again, and what we last sent may be lost.
    if (peer.connected && provider_.native_sockets() && peer.operations == 0) return FI_ECONNRESET;
    const auto now = Clock::now();
    if (const int error = peer.monitor.check(now); error != 0 || !provider_.over_rxm) return error;

    const Clock::duration waited = peer.monitor.waited(now);
    const bool overdue = peer.connected && in_flight_ == 0 && waited > reconnect_timeout_;
    if (provider_.kind != Provider::Kind::verbs) return overdue ? FI_ETIMEDOUT : 0;
    // Without a shared receive queue, verbs also refuses when a stopped peer returns no credits.
    if (!overdue && (peer.connected || waited < probe_after)) return 0;
    return !may_be_stopped(peer, now) && overdue ? FI_ETIMEDOUT : 0;
}

bool Context::may_be_stopped(Peer& peer, Clock::time_point now) noexcept try {
    if (!peer.stop_detector) {
        silent_peers_.reserve(silent_peers_.size() + 1);
        peer.stop_detector = std::make_unique<oob::StopDetector>(oob_, peer.oob, now);
        silent_peers_.push_back(&peer);
    }
    return peer.stop_detector->may_be_stopped(now);
} catch (const std::bad_alloc&) {
    return true;
}

void Context::heard_from(Peer& peer) noexcept {
    peer.stop_detector.reset();
    std::erase(silent_peers_, &peer);
}

void Context::heard_from_sender_of(ByteView message) noexcept {
    if (message.size() < sizeof(Envelope)) return;
    const auto envelope = load<Envelope>(message.data());
    const auto sender = std::ranges::find(silent_peers_, envelope.source, &Peer::source);
    if (sender != silent_peers_.end() && envelope.secret == address_.identity.secret)
        heard_from(**sender);
}

void Context::watch_peers() noexcept {
    const auto now = Clock::now();
    if (now < next_watch_) return;
    next_watch_ = now + watch_interval;
    // A peer without a descriptor polls seldom unless messages come, and doesn't notice a transfer
    // that its library serves for us.
    const bool keeps_peers_awake =
        local_.wait_descriptor() < 0 && device_->capabilities.put == Rdma::software;
    // NOLINTNEXTLINE(modernize-loop-convert): a keep-alive may add to the vector
    for (std::size_t i = 0; i < every_operation_.size(); ++i) {
        const Operation& operation = *every_operation_[i];
        Peer* peer = operation.peer;
        if (peer == nullptr || peer->failure) continue;
        if (const int error = peer->monitor.check(now)) {
            give_up_on(*peer, failure_of(error));
        } else if (keeps_peers_awake && operation.is_remote_access()) {
            send_keepalive(*peer, now, watch_interval);
        }
    }
}

}  // namespace farside::btl::ofi
