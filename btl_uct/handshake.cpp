#include "btl_uct/handshake.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <cerrno>

#include "btl_uct/parameters.hpp"
#include "mca/envelope.hpp"

namespace farside::btl::uct {
namespace {

enum Tag : std::uint8_t { unconnected, connected };

/// Longer than a handshake takes on a busy fabric, so that a job's start sends no probes.
constexpr std::chrono::seconds probe_after{2};

int checked(int result) {
    if (result < 0) {
        fail(Status::transport_failed, "cannot make a descriptor to wait on: ", errno_text(errno));
    }
    return result;
}

}  // namespace

Handshake::Handshake(const Domain& domain, const std::string& device, const Interface& main,
                     Endpoints& endpoints, const Bytes& own, std::uint64_t secret,
                     const oob::Sockets& oob)
    : main_(main),
      endpoints_(endpoints),
      own_(own),
      secret_(secret),
      oob_(oob),
      timeout_(parameters::connect_timeout.get()),
      signal_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))),
      either_(checked(epoll_create1(EPOLL_CLOEXEC))),
      auxiliary_(domain, auxiliary_transport, device, this) {
    for (const int descriptor : {signal_.get(), main.descriptor()}) {
        epoll_event event{EPOLLIN, {}};
        checked(epoll_ctl(either_.get(), EPOLL_CTL_ADD, descriptor, &event));
    }
}

void Handshake::start(Endpoint& peer) noexcept try {
    if (!succeeds(peer, main_.create_endpoint(nullptr, peer.handle))) return;
    if (peer.packed_address == own_) return accept(peer, endpoint_address(peer), true);

    const InterfaceAddress& other_end = peer.address.auxiliary;
    if (!succeeds(peer, auxiliary_.create_endpoint(&other_end, peer.handshake.auxiliary))) return;
    peer.handshake.request_due = true;
    peer.handshake.started = oob::Clock::now();
    unfinished_.push_back(&peer);
} catch (const std::exception&) {
    endpoints_.fail(peer, UCS_ERR_NO_MEMORY);
}

void Handshake::on_message(std::uint64_t /*source*/, std::uint8_t tag, ByteView request) noexcept {
    const std::optional<ByteView> endpoint = take_field(request);
    if (!endpoint || endpoint->empty() || !Address::parse(request)) return;
    try {
        Endpoint& peer = endpoints_.find(request);
        if (!peer.handle && !peer.failure) start(peer);
        if (!peer.failure) accept(peer, *endpoint, tag == connected);
    } catch (const std::exception&) {
        endpoints_.fail_all(UCS_ERR_NO_MEMORY);
    }
}

void Handshake::accept(Endpoint& peer, ByteView endpoint_address, bool peer_connected) noexcept {
    auto& state = peer.handshake;
    if (!state.connected) {
        const auto* other_end = reinterpret_cast<const uct_ep_addr_t*>(endpoint_address.data());
        if (!succeeds(peer, uct_ep_connect_to_ep(peer.handle.get(),
                                                 device_address(peer.address.main), other_end))) {
            return;
        }
        state.connected = state.request_due = true;
    }
    if (peer_connected) peer.ready = true;
}

void Handshake::send_request(Endpoint& peer) {
    Bytes message(sizeof(Envelope));
    append_field(message, endpoint_address(peer));
    message.insert(message.end(), own_.begin(), own_.end());
    store(message.data(), Envelope{peer.address.identity.secret, 0,
                                   static_cast<std::uint32_t>(message.size() - sizeof(Envelope)),
                                   peer.handshake.connected ? connected : unconnected});

    ByteView whole = message;
    const ucs_status_t code = status_of(uct_ep_am_bcopy(
        peer.handshake.auxiliary.get(), ReceiveQueue::message_id, pack_view, &whole, 0));
    if (code != UCS_ERR_NO_RESOURCE && succeeds(peer, code)) peer.handshake.request_due = false;
}

unsigned Handshake::advance() noexcept {
    // Polling after arming leaves no moment at which a packet could come unnoticed.
    if (signalled_.exchange(false) && !auxiliary_.arm(UCT_EVENT_RECV)) signalled_ = true;
    if (auxiliary_.poll() > 0) signalled_ = true;

    const unsigned requests = auxiliary_.receives().deliver(secret_, *this);
    if (auxiliary_.receives().take_overflow()) endpoints_.fail_all(UCS_ERR_NO_MEMORY);

    const auto now = oob::Clock::now();
    for (Endpoint* peer : unfinished_) {
        check_timeout(*peer, now);
        try {
            if (peer->handshake.request_due && !peer->failure) send_request(*peer);
        } catch (const std::exception&) {
            endpoints_.fail(*peer, UCS_ERR_NO_MEMORY);
        }
    }
    std::erase_if(unfinished_, [](const Endpoint* peer) {
        return peer->failure || (peer->ready && !peer->handshake.request_due);
    });
    return requests;
}

void Handshake::check_timeout(Endpoint& peer, oob::Clock::time_point now) noexcept {
    const oob::Clock::duration waited = now - peer.handshake.started;
    if (peer.ready || peer.failure) {
        peer.handshake.stop_detector.reset();
    } else if (waited > probe_after && !may_be_stopped(peer, now) && waited > timeout_ &&
               uct_ep_flush(peer.handshake.auxiliary.get(), 0, nullptr) != UCS_OK) {
        // UCX's own thread acknowledges a request, so a peer that only computes doesn't end here.
        endpoints_.fail(peer, UCS_ERR_ENDPOINT_TIMEOUT);
        peer.handshake.stop_detector.reset();
    }
}

bool Handshake::may_be_stopped(Endpoint& peer, oob::Clock::time_point now) noexcept try {
    auto& detector = peer.handshake.stop_detector;
    if (!detector)
        detector = std::make_unique<oob::StopDetector>(oob_, peer.address.identity.oob, now);
    return detector->may_be_stopped(now);
} catch (const std::bad_alloc&) {
    return true;
}

Sleep Handshake::prepare_to_sleep() noexcept {
    eventfd_t ignored = 0;
    eventfd_read(signal_.get(), &ignored);
    if (signalled_) return Sleep::not_now;
    // Retransmission and time-outs come without a signal.
    return busy() ? Sleep::briefly : Sleep::until_woken;
}

Bytes Handshake::endpoint_address(const Endpoint& peer) const {
    Bytes address(main_.attributes().ep_addr_len);
    check(uct_ep_get_address(peer.handle.get(), reinterpret_cast<uct_ep_addr_t*>(address.data())),
          "get an endpoint's address");
    return address;
}

bool Handshake::succeeds(Endpoint& peer, ucs_status_t code) noexcept {
    if (code != UCS_OK) endpoints_.fail(peer, code);
    return code == UCS_OK;
}

void Handshake::on_endpoint_error(uct_ep_h endpoint, ucs_status_t code) noexcept {
    endpoints_.fail(endpoint, code);
}

void Handshake::on_event() noexcept {
    signalled_ = true;
    eventfd_write(signal_.get(), 1);
}

}  // namespace farside::btl::uct
