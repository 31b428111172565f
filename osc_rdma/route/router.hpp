#pragma once

#include <forward_list>
#include <map>
#include <set>
#include <unordered_map>

#include "mca/host.hpp"
#include "mca/port/port.hpp"
#include "osc_rdma/route/key_directory.hpp"
#include "osc_rdma/route/process_table.hpp"
#include "osc_rdma/route/protocol_table.hpp"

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
    [[nodiscard]] bool is_shared_memory() const noexcept { return index == 0; }

    Router& router;
    std::size_t index;  ///< the same in every process
    const mca::Candidate* candidate;
    btl::Query query;
    bool tried = false;
    bool is_proven = false;       ///< has been seen to reach this process from another node
    bool is_passed_over = false;  ///< for tables of processes that lack it so far
    bool in_use = false;          ///< by some window, now or earlier
    std::unique_ptr<btl::Port> port;
    std::unique_ptr<KeyDirectory> directory;  ///< where its gets need nothing of the target
    std::string why_unusable;  ///< why there is no port, or why it might not reach a peer
    bool warned_of_registration = false;
};

/// The way to one process over one transport. It is made at its first use.
class Link : NonMovable {
public:
    enum class Probe : std::uint8_t { none, unanswered, answered, failed };

    Link(Process& process, const Route& route, bool allows_rdma)
        : process(process),
          transport(*route.transport),
          port(*transport.port),
          peer(port.connect(route.address)),
          protocols(port.capabilities(peer), allows_rdma) {
        // A port's best device may not be the one that reaches this peer.
        if (port.capabilities(peer).get == btl::Rdma::hardware)
            directory_key_.assign(route.directory_key.begin(), route.directory_key.end());
    }

    /// The process's KeyDirectory; null if there is none that can be read from here.
    const Ref<btl::RemoteMemory>& directory() noexcept;

    Process& process;
    Transport& transport;
    btl::Port& port;
    btl::Peer& peer;
    ProtocolTable protocols;
    bool in_use = false;  ///< by some window, now or earlier
    Probe probe = Probe::none;

private:
    Bytes directory_key_;  ///< until it is imported
    Ref<btl::RemoteMemory> directory_;
};

/// One that this process has had to do with.
struct Process {
    explicit Process(const Identity& identity) noexcept : identity(identity) {}

    Identity identity;
    std::forward_list<Link> links;
    bool failed = false;
};

using RanksByTransport = std::map<std::string, std::set<int>>;

/// Knows the transports, and the way to every process that has shared a window with this one.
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

    Router(const HostConfig& config, const Identity& identity, bool allows_rdma,
           Listener& listener);

    /// The shared-memory transport's arena. Null, with the reason in that transport, if it can't be
    /// loaded.
    SharedMemory* arena();
    Transport& shared_memory() noexcept { return transports_.front(); }
    /// In order of preference. Windows of a job on one node have ports of their own, which listen
    /// on loopback only.
    std::span<Transport> networks(bool single_node) noexcept;
    /// Null unless it is open.
    Transport* find_transport(std::size_t index) noexcept;
    [[nodiscard]] const std::vector<btl::Port*>& ports() const noexcept { return ports_; }

    /// Tries to open the transport, once, and returns the encoded Route here; empty if that failed.
    Bytes open(Transport& transport);
    /// Closes it, unless some window has used it.
    void pass_over(Transport& transport, std::string reason);

    /// From a complete table that has them all, if there is one.
    std::optional<ProcessGroup> find_group(std::span<const Identity> ranks, bool shares_memory);
    /// With a table of its own, which has no addresses yet.
    ProcessGroup add_group(std::span<const Identity> ranks, bool shares_memory);
    /// For a table that will never be complete.
    void forget(const ProcessTable& table) noexcept;

    /// The best. `over_network`: even to a process of this node.
    [[nodiscard]] std::optional<Route> route(const ProcessTable& table, std::uint32_t index,
                                             bool over_network = false) const;
    /// There must be a route.
    Link& link(const ProcessGroup& group, int rank, bool over_network = false);
    /// Null unless some table has a route to the process of that name over `transport`.
    Link* find_link(const Transport& transport, std::uint64_t name);
    /// Null if there has been no link to it.
    [[nodiscard]] const Process* find_process(std::uint64_t name) const noexcept;

    /// The transport and its devices, for people.
    static std::string describe(const Route& route);
    void add_routes(RanksByTransport& ranks) const;

private:
    friend struct Transport;

    Link& link(const Identity& identity, const Route& route);
    void add_routes(const ProcessTable& table, RanksByTransport& ranks) const;

    const Identity& identity_;
    const bool allows_rdma_;
    Listener& listener_;
    std::vector<Transport> transports_;
    std::vector<btl::Port*> ports_;
    std::vector<std::shared_ptr<ProcessTable>> tables_;
    RanksByTransport routes_of_dropped_tables_;
    std::unordered_map<std::uint64_t, Process> processes_;
    std::optional<SharedMemory*> arena_;  ///< once it has been sought
};

}  // namespace farside::osc
