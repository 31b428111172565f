#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace farside::osc {

enum class Kind : std::uint8_t {
    put,
    get,
    accumulate,
    get_accumulate,
    fetch_and_op,
    compare_and_swap
};
inline constexpr std::array<std::string_view, 6> kind_names{
    "put", "get", "accumulate", "get_accumulate", "fetch_and_op", "compare_and_swap"};

enum class Path : std::uint8_t { load_store, rdma, message };
inline constexpr std::array<std::string_view, 3> path_names{"load_store", "rdma", "active_message"};

struct Traffic {
    std::uint64_t operations = 0;
    std::uint64_t bytes = 0;  ///< of target memory
};

/// What this process has done as an origin, on all its windows. A request or notified form counts
/// as its plain kind. Operations that move no data and notify nobody aren't counted.
struct Statistics {
    std::array<std::array<Traffic, path_names.size()>, kind_names.size()> traffic{};
    std::uint64_t wait_nanoseconds = 0;  ///< counted only while Module::time_waits() is on
    std::uint64_t errors =
        0;  ///< failed requests and creations; the host adds the calls that threw
};

/// The processes that this one shares windows with over one transport.
struct TransportUse {
    std::string transport;  ///< "sm", "tcp (tcp/eth0)"
    std::vector<int> world_ranks;
};

}  // namespace farside::osc
