// Telling a peer that is stopped or busy from one that is dead or cut off, and giving up on one.

#include <netinet/in.h>

#include "btl_uct/context.hpp"

namespace farside::btl::uct {
namespace {

constexpr std::chrono::seconds keepalive_interval{1};

/// The address of an interface of tcp's is its port.
oob::SocketAddress tcp_listener(const oob::Address& host, const InterfaceAddress& address) {
    if (address.interface.size() < sizeof(in_port_t)) return {};
    return {host.host, ntohs(load<in_port_t>(address.interface.data()))};
}

}  // namespace

bool Context::is_alive(btl::Endpoint& endpoint, std::chrono::seconds silence) noexcept {
    auto& peer = static_cast<Endpoint&>(endpoint);
    establish(peer);
    if (peer.failure) return false;
    const auto now = oob::Clock::now();
    if (!peer.ready) return handshake_->may_be_stopped(peer, now);
    if (family() == Family::sockets &&
        oob::tcp_link_is_cut(tcp_listener(oob_.address(), interface_.address()),
                             tcp_listener(peer.address.identity.oob, peer.address.main), silence)) {
        return false;
    }
    // The check looks for the process, or gives the kernel or the adapter something to deliver. A
    // loss comes as the endpoint's failure.
    if (!interface_.offers(UCT_IFACE_FLAG_EP_CHECK)) return false;
    if (now >= peer.next_keepalive) {
        peer.next_keepalive = now + keepalive_interval;
        const ucs_status_t code = uct_ep_check(peer.handle.get(), 0, nullptr);
        if (UCS_STATUS_IS_ERR(code) && code != UCS_ERR_NO_RESOURCE) endpoints_.fail(peer, code);
    }
    return !peer.failure;
}

void Context::recall(btl::Endpoint& endpoint) noexcept {
    auto& peer = static_cast<Endpoint&>(endpoint);
    // Only tcp's transfers wait for the peer's software.
    if (family() != Family::sockets || !peer.ready) return;
    endpoints_.fail(peer, UCS_ERR_CANCELED);
    uct_ep_flush(peer.handle.get(), UCT_FLUSH_FLAG_CANCEL, nullptr);
    peer.handle.reset();
}

}  // namespace farside::btl::uct
