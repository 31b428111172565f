#pragma once

#include <cstdint>
#include <string>

#include "mca/interfaces.hpp"

namespace farside::btl::tcp {

/// The ports from `first` up to `end`. With a `first` of 0, the kernel picks one.
struct Ports {
    std::uint64_t first = 0;
    std::uint64_t end = 0;
    std::string setting;  ///< that says so
};

/// Where the MPI itself would listen, since a firewall may admit nothing else. Throws for a setting
/// that is no port.
Ports users_ports(const Network& host);

}  // namespace farside::btl::tcp
