#pragma once

#include <array>

#include "mca/parameter.hpp"

namespace farside::osc::parameters {

inline constexpr mca::Flag progress_thread{
    {"osc_farside_progress_thread", "true",
     "Serve other ranks from a sleeping thread while this rank computes"}};
inline constexpr mca::Duration peer_timeout{
    {"osc_farside_peer_timeout", "120",
     "Seconds after which a peer that is needed and answers nothing counts as failed, unless it is "
     "known to be alive; 0 for never"}};
inline constexpr mca::Duration connect_timeout{{"osc_farside_connect_timeout", "6",
                                                "Seconds in which a transport must reach the other "
                                                "nodes at the first window, or be passed over"},
                                               std::chrono::seconds(1)};
inline constexpr mca::Duration stall{{"osc_farside_stall_seconds", "60",
                                      "Seconds after which a rank that waits says for whom, and "
                                      "why; 0 for never. The job goes on"}};
inline constexpr mca::Number max_in_flight{
    {"osc_farside_max_in_flight", "1m",
     "Bytes of active messages and their replies that may be unconfirmed, per window and target"},
    4096,
    1U << 30U};
inline constexpr mca::Flag rdma{
    {"osc_farside_rdma", "true",
     "Use a transport's put, get and atomics; if false, windows register no memory"}};

inline constexpr std::size_t max_engines = 64;
inline constexpr mca::Number engines{
    {"osc_farside_engines", "0",
     "Under MPI_THREAD_MULTIPLE, how many windows can send messages at once, each with a progress "
     "thread and connections of its own. 0 is 4 for a job on one node, and otherwise 1."},
    0,
    max_engines};

inline constexpr std::array<const mca::Parameter*, 7> all{
    &progress_thread, &peer_timeout, &connect_timeout, &stall, &max_in_flight, &rdma, &engines};

}  // namespace farside::osc::parameters
