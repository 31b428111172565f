// A whole transport: messages between the processes of one node, over Unix datagram sockets.
// docs/writing-a-btl.md explains it.

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <map>

#include "mca/btl.hpp"
#include "mca/envelope.hpp"
#include "opal/system.hpp"
#include "opal/topology.hpp"

namespace farside::btl::tiny {
namespace {

constexpr std::size_t max_message = 8192;
constexpr std::size_t max_datagram = sizeof(Envelope) + max_message;

struct Address {
    std::uint64_t secret;  ///< anyone on the node can reach the socket; only peers know this
    std::uint64_t socket;
    std::uint64_t node;
};

/// A socket that is bound to, or connected to, the address's name in the abstract namespace.
Descriptor open_socket(const Address& address, decltype(&::connect) bind_or_connect) {
    sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
    concat("farside-tiny-", address.socket).copy(&name.sun_path[1], sizeof name.sun_path - 1);
    Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!socket ||
        bind_or_connect(socket.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) != 0) {
        fail(Status::unreachable, "tiny: cannot open a Unix socket: ", errno_text(errno));
    }
    return socket;
}

/// Leaves room for the envelope, so that one buffer holds the whole datagram.
class TinyFragment final : public Fragment {
    OBJ_CLASS(TinyFragment, Fragment);

public:
    explicit TinyFragment(const Payload& memory) {
        payload = memory.data + sizeof(Envelope);
        capacity = max_message;
    }
};

/// Each has a socket, and so a send buffer, of its own: a stalled peer holds up no other.
class TinyEndpoint final : public Endpoint {
    OBJ_CLASS(TinyEndpoint, Endpoint);

public:
    explicit TinyEndpoint(const Address& address)
        : secret(address.secret), socket(open_socket(address, &::connect)) {}

    const std::uint64_t secret;
    const Descriptor socket;
};

class TinyContext final : public Context {
    OBJ_CLASS(TinyContext, Context);

public:
    explicit TinyContext(const ContextConfig& config) : config_(config) {}

    [[nodiscard]] Bytes address() const override {
        const ByteView bytes = bytes_of(address_);
        return {bytes.begin(), bytes.end()};
    }

    [[nodiscard]] bool reaches(ByteView address) const override {
        return address.size() == sizeof(Address) &&
               load<Address>(address.data()).node == address_.node;
    }

    Endpoint& connect(ByteView address) override {
        if (!reaches(address)) fail(Status::unreachable, "tiny: the peer is not on this node");
        const auto peer = load<Address>(address.data());
        Ref<TinyEndpoint>& endpoint = endpoints_[peer.socket];
        if (!endpoint) endpoint = make<TinyEndpoint>(peer);
        return *endpoint;
    }

    Fragment* allocate(std::size_t /*size*/) override {
        Fragment* fragment = fragments_.get();
        if (fragment) fragment->completion = nullptr;
        return fragment;
    }

    void release(Fragment& fragment) noexcept override { fragments_.put(fragment); }

    Posted send(Endpoint& peer, Fragment& fragment) noexcept override {
        const auto& endpoint = static_cast<TinyEndpoint&>(peer);
        std::byte* const datagram = fragment.payload - sizeof(Envelope);
        store(datagram, Envelope{.secret = endpoint.secret,
                                 .source = config_.name,
                                 .length = static_cast<std::uint32_t>(fragment.length),
                                 .tag = fragment.tag});
        if (::send(endpoint.socket.get(), datagram, sizeof(Envelope) + fragment.length,
                   MSG_NOSIGNAL) >= 0) {
            release(fragment);
            return Posted::done;
        }
        if (errno != EAGAIN) return refuse({Status::peer_failed, errno, errno_words(errno)});
        refused_ = true;
        return Posted::try_again;
    }

    unsigned progress() noexcept override {
        refused_ = false;
        unsigned delivered = 0;
        for (int budget = 16; budget > 0; --budget) {
            const ssize_t size = recv(socket_.get(), buffer_.data(), buffer_.size(), 0);
            if (size < 0) break;
            const ByteView datagram(buffer_.data(), static_cast<std::size_t>(size));
            if (deliver(datagram, address_.secret, *config_.receiver)) ++delivered;
        }
        return delivered;
    }

    /// The kernel has every message that send() accepted.
    [[nodiscard]] bool busy() const noexcept override { return false; }

    /// The descriptor tells of arrivals, but not of room at a peer that was full.
    Sleep prepare_to_sleep() noexcept override {
        return refused_ ? Sleep::briefly : Sleep::until_woken;
    }
    [[nodiscard]] int wait_descriptor() const noexcept override { return socket_.get(); }

private:
    const ContextConfig config_;
    const Address address_{.secret = random_word(), .socket = random_word(), .node = node_id()};
    const Descriptor socket_ = open_socket(address_, &::bind);
    FreeList<TinyFragment> fragments_{{.payload_size = max_datagram, .chunk_items = 8}};
    std::map<std::uint64_t, Ref<TinyEndpoint>> endpoints_;
    bool refused_ = false;
    alignas(8) std::array<std::byte, max_datagram> buffer_{};
};

class TinyDevice final : public Device {
    OBJ_CLASS(TinyDevice, Device);

public:
    TinyDevice() {
        name = "tiny";
        capabilities = {.max_message = max_message, .node_local = true};
    }

    Ref<Context> open(const ContextConfig& config) override { return make<TinyContext>(config); }
};

class TinyComponent final : public Component {
public:
    [[nodiscard]] int priority() const override { return 15; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }
    std::vector<Ref<Device>> discover(const Query& /*query*/) override {
        return {make<TinyDevice>()};
    }
};

}  // namespace
}  // namespace farside::btl::tiny

FARSIDE_COMPONENT(btl, tiny, farside::btl::tiny::TinyComponent)
