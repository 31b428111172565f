#include "btl_tcp/ports.hpp"

#include <netinet/in.h>

#include "mca/parameter.hpp"
#include "opal/error.hpp"
#include "opal/system.hpp"

namespace farside::btl::tcp {
namespace {

constexpr std::uint64_t no_port = UINT16_MAX + 1;

std::uint64_t port_in(std::string_view text, std::string_view setting) {
    const std::optional<std::uint64_t> number = mca::parse_number(trim(text));
    if (!number || *number >= no_port)
        fail(Status::bad_argument, setting, " has \"", text, "\", but a port is from 0 to 65535.");
    return *number;
}

}  // namespace

Ports users_ports(const Network& host) {
    const char* family = host.size == sizeof(in_addr) ? "_v4" : "_v6";
    const std::string first_name = concat("btl_tcp_port_min", family);
    const std::string count_name = concat("btl_tcp_port_range", family);
    const std::optional<std::string> first = mca::user_setting(first_name);
    const std::optional<std::string> count = mca::user_setting(count_name);
    constexpr const char* open_mpis_first = "1024";
    const auto open_mpis = [&] {
        const std::uint64_t port = port_in(first.value_or(open_mpis_first), first_name);
        return Ports{port,
                     std::min(port + (count ? port_in(*count, count_name) : no_port), no_port),
                     first_name};
    };
    if (first || count) return open_mpis();

    for (const char* name : {"UCX_TCP_PORT_RANGE", "MPIR_CVAR_CH3_PORT_RANGE", "MPICH_PORT_RANGE",
                             "I_MPI_PORT_RANGE"}) {
        const std::optional<std::string> range = environment(name);
        if (!range) continue;
        const std::size_t gap = range->find_first_of("-:");
        return {port_in(range->substr(0, gap), name), port_in(range->substr(gap + 1), name) + 1,
                name};
    }
    constexpr const char* low_name = "FI_TCP_PORT_LOW_RANGE";
    constexpr const char* high_name = "FI_TCP_PORT_HIGH_RANGE";
    if (const auto high = environment(high_name); high && environment(low_name))
        return {port_in(*environment(low_name), low_name), port_in(*high, high_name) + 1, low_name};
    return environment("OMPI_COMM_WORLD_SIZE") ? open_mpis() : Ports{};
}

}  // namespace farside::btl::tcp
