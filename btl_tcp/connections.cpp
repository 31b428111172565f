// How a connection begins and ends.
//
// The caller sends a Hello, and posts nothing until one comes back. If two contexts call each other
// at once, the call from the lower secret stands. The other goes unanswered, and its maker drops
// it.

#include <sys/epoll.h>

#include <cerrno>

#include "btl_tcp/context.hpp"
#include "opal/log.hpp"

namespace farside::btl::tcp {
namespace {

/// A peer's Hello arrives with its connection, so only strangers keep one waiting.
constexpr std::size_t max_strangers = 16;
constexpr unsigned callers_per_turn = 16;
constexpr Failure turned_away{Status::peer_failed, ECONNREFUSED,
                              "the peer closed the connection unanswered: it has ended, or has too "
                              "many open files (ulimit -Hn)"};

}  // namespace

Peer& Context::peer_with(std::uint64_t secret) {
    Peer& peer = peers_[secret];
    peer.secret = secret;
    return peer;
}

Connection& Context::add(Descriptor socket, std::list<Connection>& list) {
    const auto position = list.emplace(list.end());
    position->position = position;
    position->socket = std::move(socket);
    epoll_event interest{EPOLLIN, {.ptr = &*position}};
    if (epoll_ctl(poller_.get(), EPOLL_CTL_ADD, position->number(), &interest) != 0) {
        list.erase(position);
        throw std::bad_alloc();
    }
    return *position;
}

void Context::call(Peer& peer) {
    Descriptor socket = dial(peer.listener);
    if (!socket) {
        peer.failure = failure_of(errno);
        return;
    }
    peer.connection = &add(std::move(socket), connections_);
    peer.connection->peer = &peer;
    if (!greet(*peer.connection) && errno != EAGAIN) peer.failure = failure_of(errno);
    watch_for_room(*peer.connection, !peer.connection->greeted);
}

/// A new socket takes so few bytes whole or not at all.
bool Context::greet(Connection& connection) noexcept {
    const Hello hello{connection.peer->secret, shared_.secret, shared_.config.name};
    return connection.greeted = ::send(connection.number(), &hello, sizeof hello, MSG_NOSIGNAL) > 0;
}

unsigned Context::accept_callers() noexcept try {
    unsigned count = 0;
    for (; count < callers_per_turn; ++count) {
        Descriptor socket = accept_caller(listener_.socket);
        if (socket) {
            if (strangers_.size() == max_strangers) forget(strangers_.front());
            shake_hands(add(std::move(socket), strangers_));
        } else if (errno == EMFILE && !strangers_.empty()) {
            forget(strangers_.front());
        } else if (errno == EMFILE) {
            // Left in the queue, the caller would wait for ever, and we would spin.
            spare_ = Descriptor();
            const bool was_waiting = static_cast<bool>(accept_caller(listener_.socket));
            spare_ = open_poller();
            if (!was_waiting) break;
            explain(Topic::btl, "tcp: a caller is turned away: ", failure_of(EMFILE).text);
        } else {
            break;
        }
    }
    return count;
} catch (const std::exception&) {
    return 0;  // the caller finds its connection closed
}

void Context::shake_hands(Connection& connection) noexcept try {
    if (connection.peer && !connection.greeted) {
        if (greet(connection)) return watch_for_room(connection, false);
        if (errno != EAGAIN) close(connection, failure_of(errno));
        return;
    }
    // On a call that goes unanswered there is nothing more to hear but its end.
    if (connection.heard == sizeof(Hello)) return forget(connection);
    const ssize_t count = recv(connection.number(),
                               reinterpret_cast<std::byte*>(&connection.hello) + connection.heard,
                               sizeof(Hello) - connection.heard, 0);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) return close(connection, turned_away);
    connection.heard += count;
    if (connection.heard < sizeof(Hello::receivers_secret)) return;
    if (connection.hello.receivers_secret != shared_.secret)
        return close(connection,
                     {Status::unreachable, EPROTO, "something else listens at the peer's port"});
    if (connection.heard == sizeof(Hello)) accept_hello(connection);
} catch (const std::exception&) {
    close(connection, {Status::no_memory, ENOMEM, "there is no memory for a connection"});
}

void Context::accept_hello(Connection& connection) {
    if (!connection.peer) {
        Peer& peer = peer_with(connection.hello.senders_secret);
        if (peer.failure) return forget(connection);
        connections_.splice(connections_.end(), strangers_, connection.position);
        connection.peer = &peer;
        if (peer.connection && peer.secret != shared_.secret) {
            connection.greeted = peer.connection->stream || shared_.secret < peer.secret;
            if (connection.greeted) return;
            forget(*peer.connection);
        }
        // A context that has called itself goes on posting by the calling end.
        if (!peer.connection) peer.connection = &connection;
        if (!greet(connection)) return close(connection, failure_of(errno));
    }
    connection.stream.emplace(shared_, std::move(connection.socket), connection.hello.senders_name);
}

/// The receiver hears of it only if something was lost, so a peer that has finished may simply
/// leave. The next post to it fails.
void Context::close(Connection& connection, const Failure& failure) noexcept {
    Peer* const peer = connection.peer;
    if (!peer || peer->connection != &connection) return forget(connection);
    const bool has_left = connection.stream && !connection.stream->has_unfinished() &&
                          (failure.code == 0 || failure.code == ECONNRESET);
    if (!peer->failure) peer->failure = failure;
    if (connection.stream) connection.stream->drop_all(&peer->failure);
    forget(connection);
    if (!has_left) shared_.config.receiver->on_failure(*peer, peer->failure);
}

void Context::forget(Connection& connection) noexcept {
    // Closing wouldn't do that while a forked child has the socket too.
    epoll_ctl(poller_.get(), EPOLL_CTL_DEL, connection.number(), nullptr);
    if (connection.peer && connection.peer->connection == &connection)
        connection.peer->connection = nullptr;
    if (latest_ == &connection) {
        latest_ = nullptr;
        has_favourite_ = false;
    }
    list_changed_ = true;
    (connection.peer ? connections_ : strangers_).erase(connection.position);
}

}  // namespace farside::btl::tcp
