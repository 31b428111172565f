#pragma once

// What the one-sided engine asks of the MPI library that hosts it: nothing that MPI's public
// interface couldn't give. The engine calls the host only from threads that called the engine.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "mca/selection.hpp"
#include "opal/error.hpp"

namespace farside {

/// The processes that create a window. Used only during that call; collectives throw on failure.
class Communicator {
public:
    [[nodiscard]] virtual int rank() const = 0;
    [[nodiscard]] virtual int size() const = 0;
    /// Gathers `size` bytes from each rank into `all`, in rank order.
    virtual void allgather(const void* mine, void* all, std::size_t size) = 0;
    /// Replaces each value with the greatest that any rank has in its place.
    virtual void allreduce_max(std::span<std::uint64_t> values) = 0;

protected:
    ~Communicator() = default;
};

/// The host's own request, opaque to the engine.
struct HostRequest;

/// How bad a wrong call is that can be carried out within the window, as some MPIs do.
enum class Slip : std::uint8_t {
    harmless,
    serious,  ///< drops data, or breaks the rules of epochs or of attaching
};

class Host {
public:
    /// Lets the host's traffic move while the engine waits. May call osc::Module::progress().
    virtual void progress() = 0;
    /// An unfinished request on the window whose WindowConfig::handle this is. Must not make
    /// progress.
    virtual HostRequest* create_request(void* window_handle) = 0;
    /// Must not call the engine.
    virtual void complete_request(HostRequest* request, Status status) noexcept = 0;
    /// Says that the machine has turned out to have more ranks than CPUs, so that the host's own
    /// waits should yield too.
    virtual void on_crowding() noexcept {}
    /// Whether a call is to be carried out in spite of `what`, of which the host warns. Of the
    /// engine it may call only the window's Inspector.
    virtual bool tolerates(void* /*window_handle*/, Slip slip, const char* /*what*/) {
        return slip == Slip::harmless;
    }
    /// What the program calls a window; empty if nothing. Must not call the engine.
    virtual std::string window_name(void* /*window_handle*/) { return {}; }

protected:
    ~Host() = default;
};

struct HostConfig {
    int world_rank = 0;  ///< for messages and reports
    int world_size = 0;
    std::string node_name;
    std::uint64_t node = 0;         ///< equal for processes that share a node
    std::uint32_t machine = 0;      ///< equal for nodes that share their CPUs
    long machine_cpus = 0;          ///< 0 if unknown
    bool single_node = false;       ///< the whole job is on this node
    std::size_t ranks_on_node = 0;  ///< of the job, or 0 if unknown
    std::size_t local_rank = 0;     ///< among those
    bool thread_multiple = false;   ///< several threads may call the engine at once
    bool oversubscribed = false;    ///< more ranks than cores: yield instead of spinning
    mca::TransportPolicy transports;
};

}  // namespace farside
