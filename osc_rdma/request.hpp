#pragma once

#include "mca/host.hpp"
#include "opal/fifo.hpp"
#include "opal/free_list.hpp"

namespace farside::osc {

class Requests;

/// Gathers the completions of an operation's parts. The issuer holds one count while it posts
/// them, so that a part which finishes at once can't finish the whole.
class Request : public FreeListItem, public FifoItem {
    OBJ_CLASS(Request, FreeListItem);

public:
    explicit Request(const Payload& payload) noexcept
        : pool_(*static_cast<Requests*>(payload.owner)) {}

    void add_child() noexcept { ++pending_; }
    /// Keeps `status` if it is the first error.
    void note(Status status) noexcept {
        if (status_ == Status::ok) status_ = status;
    }
    /// The last child finishes the request, with the first error that any had.
    void finish_child(Status status) noexcept;

private:
    friend class Requests;

    Requests& pool_;
    std::size_t pending_ = 0;
    Status status_ = Status::ok;
    HostRequest* host_request_ = nullptr;
};

/// The pool of requests, and the queue in which finished ones wait for a thread that may call the
/// host. The engine's lock serialises calls.
class Requests {
public:
    explicit Requests(Host& host) : host_(host), pool_({.owner = this}) {}

    /// A request with the issuer's hold on it, which publish() or abandon() must drop.
    Request& begin();
    /// Returns the host's request, or null if all has already gone well.
    HostRequest* publish(Request& request, void* window_handle);
    /// The request returns to the pool once its children are done, and the host never hears of it.
    static void abandon(Request& request) noexcept { request.finish_child(Status::ok); }

    /// Completes the host's side of finished requests, and returns how many there were.
    unsigned deliver() noexcept { return finished_.empty() ? 0 : deliver_all(); }

    [[nodiscard]] std::size_t in_use() const noexcept { return pool_.in_use(); }
    [[nodiscard]] std::uint64_t failures() const noexcept { return failures_.load(); }

private:
    friend class Request;
    unsigned deliver_all() noexcept;

    Host& host_;
    FreeList<Request> pool_;
    Fifo<Request> finished_;
    std::atomic<std::uint64_t> failures_{0};
};

}  // namespace farside::osc
