#pragma once

#include <list>
#include <memory>

#include "btl_tcp/address.hpp"
#include "btl_tcp/sockets.hpp"
#include "btl_tcp/stream.hpp"

namespace farside::btl::tcp {

struct Connection;

class Peer final : public Endpoint {
    OBJ_CLASS(Peer, Endpoint);

public:
    std::uint64_t secret = 0;
    // Known once this side has connected.
    Place listener;
    Place bell;
    Connection* connection = nullptr;  ///< that carries what is posted to it
    Failure failure;
};

/// A socket, from its first moment. It has a stream once the other side's Hello has been checked.
struct Connection {
    Descriptor socket;     ///< until the stream takes it
    Peer* peer = nullptr;  ///< null for a caller who has not been accepted
    Hello hello{};
    std::size_t heard = 0;  ///< bytes of that
    bool greeted = false;
    bool awaits_room = false;  ///< the poller also watches for that
    std::optional<Stream> stream;
    std::list<Connection>::iterator position;

    [[nodiscard]] int number() const noexcept { return stream ? stream->socket() : socket.get(); }
};

/// A listening socket on one interface, and the connections made at or from it.
/// How they begin and end is in connections.cpp.
class Context final : public btl::Context {
    OBJ_CLASS(Context, btl::Context);

public:
    Context(Address address, const ContextConfig& config);
    ~Context() override;

    [[nodiscard]] Bytes address() const override { return address_.encode(); }
    [[nodiscard]] bool reaches(ByteView address) const override;
    Endpoint& connect(ByteView address) override;

    [[nodiscard]] btl::Fragment* allocate(std::size_t size) override;
    void release(btl::Fragment& fragment) noexcept override;
    Posted send(Endpoint& peer, btl::Fragment& fragment) noexcept override;

    Ref<btl::Region> register_memory(std::byte* start, std::size_t size, Access access) override;
    Ref<btl::RemoteKey> import_key(Endpoint& peer, ByteView key) override;
    Posted put(Endpoint& peer, LocalSpan from, RemoteAddress to,
               Completion& done) noexcept override;
    Posted get(Endpoint& peer, LocalSpan to, RemoteAddress from,
               Completion& done) noexcept override;
    [[nodiscard]] bool is_alive(Endpoint& peer, std::chrono::seconds silence) noexcept override;
    void recall(Endpoint& peer) noexcept override;
    /// Closes a key, and every connection that is in the middle of using it.
    void revoke(std::uint64_t key) noexcept;

    unsigned progress() noexcept override;
    [[nodiscard]] bool busy() const noexcept override { return shared_.unfinished != 0; }
    [[nodiscard]] Sleep prepare_to_sleep() noexcept override;
    [[nodiscard]] int wait_descriptor() const noexcept override { return poller_.get(); }
    void ring(Endpoint& peer) noexcept override;
    [[nodiscard]] int bell_descriptor() const noexcept override { return bell_.socket.get(); }

private:
    template <class Post>
    Posted post(Endpoint& endpoint, Post post) noexcept;
    template <class Post>
    Posted transfer(Endpoint& peer, std::size_t size, RemoteAddress remote, Post post) noexcept;
    unsigned serve(Connection& connection) noexcept;
    void watch_for_room(Connection& connection, bool wanted) noexcept;

    Peer& peer_with(std::uint64_t secret);
    Connection& add(Descriptor socket, std::list<Connection>& list);
    void call(Peer& peer);
    unsigned accept_callers() noexcept;
    void shake_hands(Connection& connection) noexcept;
    void accept_hello(Connection& connection);
    bool greet(Connection& connection) noexcept;
    void close(Connection& connection, const Failure& failure) noexcept;
    void forget(Connection& connection) noexcept;

    Address address_;
    SharedState shared_;
    Bound listener_;
    Bound bell_;
    Descriptor poller_;
    Descriptor spare_;  ///< given up to turn a caller away when there are no more
    std::unordered_map<std::uint64_t, Peer> peers_;  ///< by secret
    std::list<Connection> connections_;
    std::list<Connection> strangers_;  ///< callers who have not been accepted, oldest first
    bool list_changed_ = false;        ///< one has gone since the poller last answered

    Connection* latest_ = nullptr;  ///< the last to have had anything to do
    bool has_favourite_ = false;    ///< and the one before was the same
    unsigned polls_ = 0;
};

}  // namespace farside::btl::tcp
