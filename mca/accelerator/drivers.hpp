#pragma once

// Which GPU drivers the program has loaded, which it may do at any time, and so where memory lies.

#include <list>
#include <string_view>
#include <vector>

#include "mca/accelerator/accelerator.hpp"
#include "mca/accelerator/driver_watch.hpp"

namespace farside::accelerator {

/// Opens the plugin of each driver that has been loaded since the last call.
FARSIDE_API bool has_any_driver();

/// Keeps a watch up to date for as long as this lives.
class FARSIDE_API WatchRegistration : NonMovable {
public:
    explicit WatchRegistration(DriverWatch& watch);
    ~WatchRegistration();

private:
    std::list<DriverWatch*>::iterator place_;
};

struct LoadedDriver {
    std::string_view kind;  ///< as in mpi_memory_alloc_kinds
    bool has_plugin;
};
FARSIDE_API std::vector<LoadedDriver> loaded_drivers();

/// Where the `size` bytes at `address` lie, going by the first. Throws, naming `what`, if they
/// overrun a device's memory, or may belong to a driver that has no plugin.
FARSIDE_API Location locate(const void* address, std::size_t size, std::string_view what);

/// Whether the CPU can load that byte. It costs a system call.
FARSIDE_API bool is_readable(const void* address) noexcept;

}  // namespace farside::accelerator
