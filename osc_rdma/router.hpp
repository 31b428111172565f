#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "mca/host.hpp"
#include "mca/port/port.hpp"

namespace farside::osc {

struct Process;
class Router;

/// One of the policy's transports, opened when a window first needs it.
struct Transport final : btl::PortListener {
    Transport(Router& router, std::size_t index, const mca::Candidate& candidate,
              const btl::Query& query) noexcept
        : router(router), index(index), candidate(&candidate), query(query) {}

    void on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept override;
    void on_peer_failed(std::uint64_t peer, const btl::Failure& failure) noexcept override;

    Router& router;
    std::size_t index;  ///< the same in every process
    const mca::Candidate* candidate;
    btl::Query query;
    bool tried = false;
    bool is_proven = false;       ///< has been seen to reach this process from another node
    bool is_passed_over = false;  ///< for peers that don't use it already
    std::unique_ptr<btl::Port> port;
    std::string excuse;  ///< why there is no port, or why it might not reach a peer
    bool warned_of_registration = false;
};

/// The way to one process over one transport. It connects on first use.
class Link {
public:
    explicit Link(Process& process) noexcept : process_(process) {}

    explicit operator bool() const noexcept { return transport_ != nullptr; }
    [[nodiscard]] Process& process() const noexcept { return process_; }
    [[nodiscard]] Transport& transport() const noexcept { return *transport_; }
    /// Whether it is over shared memory.
    [[nodiscard]] bool is_local() const noexcept { return transport_->index == 0; }
    [[nodiscard]] btl::Port& port() const noexcept { return *transport_->port; }
    btl::Peer& peer() { return peer_ ? *peer_ : *(peer_ = &port().connect(address_)); }
    const btl::Capabilities& capabilities() { return port().capabilities(peer()); }
    /// The transport and its devices, for people.
    [[nodiscard]] std::string describe() const;
    /// Drops whatever waits to go out on it.
    void abandon(const btl::Failure& failure) noexcept;

    /// Whether a message would need no new connection.
    [[nodiscard]] bool is_connected() const noexcept { return peer_ || is_local(); }

    enum class Probe : std::uint8_t { none, unanswered, answered, failed };

    bool in_use = false;  ///< by some window, now or earlier
    Probe probe = Probe::none;

private:
    friend class Router;

    Process& process_;
    Transport* transport_ = nullptr;
    btl::Peer* peer_ = nullptr;
    Bytes address_;
};

/// What a process tells the others about itself.
struct Identity {
    std::uint64_t name;  ///< random, and so unique among jobs that connect later too
    std::uint64_t node;
    std::uint32_t machine;
    std::int32_t world_rank;
    bool always_answers;  ///< has a progress thread, so that silence means failure
    char node_name[39];   // NOLINT(modernize-avoid-c-arrays)
};

struct Process {
    explicit Process(const Identity& identity) noexcept : identity(identity) {}

    /// "rank 1 (node2)"
    [[nodiscard]] std::string describe() const;

    Identity identity;
    Link local{*this};  ///< over shared memory
    Link network{*this};
    bool failed = false;
};

using RanksByTransport = std::map<std::string, std::set<int>>;

/// Knows the transports, and every process that has shared a window with this one.
/// The engine's lock serialises calls.
class Router {
public:
    class Listener {
    public:
        virtual void on_message(Transport& transport, std::uint64_t source,
                                ByteView payload) noexcept = 0;
        virtual void on_link_failed(Link& link, const btl::Failure& failure) noexcept = 0;

    protected:
        ~Listener() = default;
    };

    Router(const HostConfig& config, std::uint64_t name, Listener& listener);

    /// The shared-memory transport's arena. Null, with the reason in that transport's excuse, if it
    /// can't be loaded.
    SharedMemory* arena();
    Transport& shared_memory() noexcept { return transports_.front(); }
    /// In order of preference. Windows of a job on one node have ports of their own, which listen
    /// on loopback only.
    std::span<Transport> networks(bool single_node) noexcept;
    /// Null unless it is open.
    Transport* find_transport(std::size_t index) noexcept;

    /// Tries to open the transport, once, and returns its address; empty if that failed.
    Bytes open(Transport& transport);
    /// Gives the process a link over `transport`, if it lacks one and the address can be reached.
    void offer(Process& process, Transport& transport, ByteView address);
    /// Takes back its links that no window has used, and closes it unless some has.
    void pass_over(Transport& transport, std::string excuse);

    Process& process(const Identity& identity);
    /// Null unless the process of that name has a link over `transport`.
    Link* find_link(const Transport& transport, std::uint64_t name) noexcept;

    [[nodiscard]] const std::vector<btl::Port*>& ports() const noexcept { return ports_; }
    void add_routes(RanksByTransport& ranks) const;

private:
    friend struct Transport;

    std::uint64_t name_;
    Listener& listener_;
    std::vector<Transport> transports_;
    std::vector<btl::Port*> ports_;
    std::unordered_map<std::uint64_t, Process> processes_;
    std::optional<SharedMemory*> arena_;  ///< once it has been sought
};

}  // namespace farside::osc
