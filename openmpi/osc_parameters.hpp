#pragma once

#include <array>

#include "mca/parameter.hpp"

namespace farside::openmpi::parameters {

inline constexpr mca::Number priority{
    {"osc_farside_priority", "200",
     "Among the osc components that are allowed, the one with the highest priority makes windows"},
    0,
    1U << 20U};
inline constexpr mca::Output report{{"osc_farside_report", "0",
                                     "1 prints a table of the job's one-sided traffic at "
                                     "MPI_Finalize; a file name gets it as JSON"}};
inline constexpr mca::Flag check_leaks{
    {"osc_farside_check_leaks", "false",
     "Have each rank say, as it exits, which of Farside's objects outlived MPI_Finalize"}};
inline constexpr mca::Flag coarray_workaround{
    {"osc_farside_coarray_workaround", "true",
     "In a program that uses OpenCoarrays, complete a get of MPI_BYTE onto the stack before "
     "returning, because that library may read it before unlocking"}};

inline constexpr mca::Flag eager_gets{
    {"osc_farside_eager_gets", "false",
     "Complete every get and fetch before returning, for a program that reads results too early"}};

inline constexpr std::array<const mca::Parameter*, 5> all{&priority, &report, &check_leaks,
                                                          &coarray_workaround, &eager_gets};

}  // namespace farside::openmpi::parameters
