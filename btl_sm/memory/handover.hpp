#pragma once

// How a segment, which has no name, gets from its owner to another process.

#include <pthread.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "mca/shared_memory.hpp"
#include "opal/system.hpp"

namespace farside::btl::sm {

/// Opens another process's segment through /proc, or failing that asks its HandoverServer.
Descriptor obtain_segment(const SharedAddress& address);
/// Whether the address's owner is gone. One that is only stopped is not.
bool has_ended(const SharedAddress& address) noexcept;

/// A sleeping thread that gives an arena's descriptors to any process of the same user. It serves
/// those to whom /proc is closed: the owner is not dumpable, or is in another namespace.
class HandoverServer : NonMovable {
public:
    /// Called on the server's thread.
    using ListDescriptors = std::function<std::vector<int>()>;

    explicit HandoverServer(ListDescriptors list) : list_(std::move(list)) {}
    ~HandoverServer() { stop(); }

    /// Does nothing if it is running. Failure is no error, since most peers never need it.
    void start(std::uint64_t arena);
    void stop() noexcept;
    /// For the child of a fork, which has the socket but not the thread.
    void disown() noexcept { listener_ = Descriptor(); }

private:
    void serve() const noexcept;

    ListDescriptors list_;
    Descriptor listener_;  ///< open exactly while `thread_` runs
    pthread_t thread_{};
};

}  // namespace farside::btl::sm
