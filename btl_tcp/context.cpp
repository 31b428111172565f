#include "btl_tcp/context.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <cerrno>

#include "opal/topology.hpp"

namespace farside::btl::tcp {
namespace {

/// While one connection has all the traffic it is read directly, which saves a system call on each
/// arrival. The others are looked at every so many polls. Not so for large frames: a read locks the
/// socket, and so holds up the packets that are coming in.
constexpr unsigned polls_per_survey = 8;

struct Key {
    std::uint64_t number;
    std::uint64_t size;
};

class OpenRegion final : public btl::Region {
    OBJ_CLASS(OpenRegion, btl::Region);

public:
    OpenRegion(Context& context, std::uint64_t number) noexcept
        : context_(context), number_(number) {}
    ~OpenRegion() override { context_.revoke(number_); }

private:
    Context& context_;
    std::uint64_t number_;
};

class ImportedKey final : public btl::RemoteKey {
    OBJ_CLASS(ImportedKey, btl::RemoteKey);

public:
    explicit ImportedKey(const Key& imported) noexcept : key(imported) {}
    const Key key;
};

}  // namespace

Context::Context(Address address, const ContextConfig& config)
    : address_(std::move(address)),
      shared_(config, random_word()),
      listener_(address_.host(), SOCK_STREAM),
      bell_(address_.host(), SOCK_DGRAM),
      poller_(open_poller()),
      spare_(open_poller()) {
    epoll_event callers{EPOLLIN, {.ptr = nullptr}};
    if (!spare_ || epoll_ctl(poller_.get(), EPOLL_CTL_ADD, listener_.socket.get(), &callers) != 0) {
        const Failure failure = failure_of(errno);
        fail(failure.status, "cannot listen: ", failure.text);
    }
    address_.identity.secret = shared_.secret;
    address_.identity.node = network_stack_id();
    address_.identity.port = listener_.port;
    address_.identity.bell_port = bell_.port;
}

/// Closing on unread bytes would reset the connection, and lose what the kernel has yet to send.
Context::~Context() {
    for (const Connection& connection : connections_)
        recv(connection.number(), nullptr, INT32_MAX, MSG_TRUNC);
}

bool Context::reaches(ByteView address) const {
    const std::optional<Address> peer = Address::decode(address);
    return peer && address_.reaches(*peer);
}

Endpoint& Context::connect(ByteView address) {
    const std::optional<Address> theirs = Address::decode(address);
    if (!theirs)
        fail(Status::bad_argument, "an address of ", address.size(), " bytes is not one of tcp's");
    Peer& peer = peer_with(theirs->identity.secret);
    peer.listener = {theirs->host(), theirs->identity.port};
    peer.bell = {theirs->host(), theirs->identity.bell_port};
    return peer;
}

btl::Fragment* Context::allocate(std::size_t size) {
    if (size > max_message)
        fail(Status::bad_argument, "a message of ", size, " bytes is too long for tcp");
    const auto& sizes = SharedState::fragment_sizes;
    Fragment* fragment =
        shared_.fragments[std::ranges::lower_bound(sizes, size) - sizes.begin()].get();
    if (!fragment) return nullptr;
    fragment->completion = nullptr;
    fragment->more_follow = false;
    return fragment;
}

void Context::release(btl::Fragment& fragment) noexcept {
    static_cast<Fragment&>(fragment).recycle();
}

template <class Post>
Posted Context::post(Endpoint& endpoint, Post post) noexcept try {
    auto& peer = static_cast<Peer&>(endpoint);
    if (!peer.connection && !peer.failure) call(peer);
    if (peer.failure) return refuse(peer.failure);
    Connection& connection = *peer.connection;
    if (!connection.stream) return Posted::try_again;
    if (connection.stream->failure()) return refuse(connection.stream->failure());
    const Posted posted = post(*connection.stream);
    if (connection.stream->is_blocked()) watch_for_room(connection, true);
    return posted;
} catch (const std::exception&) {
    return refuse({Status::no_memory, ENOMEM, "there is no memory to queue it"});
}

Posted Context::send(Endpoint& peer, btl::Fragment& fragment) noexcept {
    if (fragment.length > fragment.capacity)
        return refuse({Status::bad_argument, EMSGSIZE, "the message exceeds its fragment"});
    return post(peer,
                [&](Stream& stream) { return stream.send(static_cast<Fragment&>(fragment)); });
}

Ref<btl::Region> Context::register_memory(std::byte* start, std::size_t size, Access access) {
    const Key key{random_word(), size};
    Ref<btl::Region> region = make<OpenRegion>(*this, key.number);
    region->start = start;
    region->size = size;
    if (access == Access::remote) {
        region->key.assign(bytes_of(key).begin(), bytes_of(key).end());
        shared_.openings.emplace(key.number, Opening{{start, size}});
    }
    return region;
}

void Context::revoke(std::uint64_t key) noexcept {
    const auto opening = shared_.openings.find(key);
    if (opening == shared_.openings.end()) return;
    for (auto next = connections_.begin(); opening->second.users != 0 && next != connections_.end();
         ++next) {
        if (next->stream && next->stream->uses(opening->second))
            next->stream->abort(
                {Status::transport_failed, EACCES, "memory was closed during a transfer"});
    }
    shared_.openings.erase(opening);
}

Ref<btl::RemoteKey> Context::import_key(Endpoint& /*peer*/, ByteView key) {
    if (key.size() != sizeof(Key))
        fail(Status::bad_argument, "a key of ", key.size(), " bytes is not one of tcp's");
    return make<ImportedKey>(load<Key>(key.data()));
}

/// The target checks the range too, but answers by closing the connection.
template <class Post>
Posted Context::transfer(Endpoint& peer, std::size_t size, RemoteAddress remote,
                         Post post) noexcept {
    const Key& key = static_cast<const ImportedKey*>(remote.key)->key;
    if (size == 0 || size > max_transfer)
        return refuse({Status::bad_argument, EMSGSIZE, "the transfer is empty or too long"});
    if (remote.offset > key.size || size > key.size - remote.offset)
        return refuse({Status::out_of_range, ERANGE, "the access is outside the peer's region"});
    return this->post(peer, [&](Stream& stream) {
        return post(stream, RemoteRange{key.number, remote.offset});
    });
}

Posted Context::put(Endpoint& peer, LocalSpan from, RemoteAddress to, Completion& done) noexcept {
    return transfer(peer, from.size, to, [&](Stream& stream, const RemoteRange& range) {
        return stream.put(from, range, done);
    });
}

Posted Context::get(Endpoint& peer, LocalSpan to, RemoteAddress from, Completion& done) noexcept {
    return transfer(peer, to.size, from, [&](Stream& stream, const RemoteRange& range) {
        return stream.get(to, range, done);
    });
}

bool Context::is_alive(Endpoint& peer, std::chrono::seconds silence) noexcept {
    const Connection* connection = static_cast<Peer&>(peer).connection;
    return connection && kernel_answers(connection->number(), silence);
}

void Context::recall(Endpoint& peer) noexcept {
    Connection* connection = static_cast<Peer&>(peer).connection;
    if (connection && connection->stream)
        connection->stream->abort({Status::peer_failed, ECANCELED, "the peer was given up on"});
}

unsigned Context::progress() noexcept {
    if (has_favourite_ && latest_->stream->is_chatting() && ++polls_ % polls_per_survey != 0)
        return serve(*latest_);

    std::array<epoll_event, 16> ready;
    const int count = epoll_wait(poller_.get(), ready.data(), ready.size(), 0);
    unsigned events = 0;
    list_changed_ = false;
    // What is left out is reported again.
    for (int index = 0; index < count && !list_changed_; ++index) {
        auto* connection = static_cast<Connection*>(ready[index].data.ptr);
        if (connection && connection->stream) {
            has_favourite_ = std::exchange(latest_, connection) == connection;
            events += serve(*connection);
        } else if (connection) {
            shake_hands(*connection);
            ++events;
        } else {
            events += accept_callers();
        }
    }
    return events;
}

unsigned Context::serve(Connection& connection) noexcept {
    Stream& stream = *connection.stream;
    const unsigned events = stream.serve();
    if (stream.failure()) [[unlikely]] {
        close(connection, Failure(stream.failure()));
        return events + 1;
    }
    watch_for_room(connection, stream.is_blocked());
    return events;
}

void Context::watch_for_room(Connection& connection, bool wanted) noexcept {
    if (std::exchange(connection.awaits_room, wanted) == wanted) return;
    epoll_event interest{wanted ? EPOLLIN | EPOLLOUT : EPOLLIN, {.ptr = &connection}};
    epoll_ctl(poller_.get(), EPOLL_CTL_MOD, connection.number(), &interest);
}

Sleep Context::prepare_to_sleep() noexcept {
    polls_ = polls_per_survey - 1;
    return Sleep::until_woken;
}

void Context::ring(Endpoint& peer) noexcept {
    sendto(bell_.socket.get(), "", 1, MSG_NOSIGNAL, static_cast<Peer&>(peer).bell.get(),
           Place::size);
}

}  // namespace farside::btl::tcp
