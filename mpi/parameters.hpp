#pragma once

#include <algorithm>
#include <array>

#include "btl_ofi/parameters.hpp"
#include "btl_sm/parameters.hpp"
#include "btl_uct/parameters.hpp"
#include "btl_verbs/parameters.hpp"
#include "mca/parameters.hpp"
#include "osc_rdma/parameters.hpp"

namespace farside::mpi::parameters {

inline constexpr mca::Number priority{
    {"osc_farside_priority", "200",
     "Among the osc components that are allowed, the one with the highest priority makes windows"},
    0,
    1U << 20U};
inline constexpr mca::Output report{
    {"osc_farside_report", "0",
     "1 prints a table of the job's one-sided traffic at "
     "MPI_Finalize; a file name gets it as JSON, or as a page if it ends in .html"}};
inline constexpr mca::Output trace{{"osc_farside_trace", "0",
                                    "A file for a timeline of epochs, waits and operations, which "
                                    "Perfetto opens; 1 is farside-trace.json"}};
inline constexpr mca::Flag check{{"osc_farside_check", "false",
                                  "Look for races, buffers changed too soon, false assertions and "
                                  "epochs left open, and name their lines"}};
inline constexpr mca::Number explained_errors{
    {"osc_farside_explained_errors", "3",
     "How many of the errors that the program handles itself each rank explains; 0 for none"}};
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

inline constexpr mca::Flag keep_gpu_windows{
    {"osc_farside_keep_gpu_windows", "false",
     "Serve windows even where the MPI has GPUDirect RDMA, or takes the memory of a GPU that "
     "Farside has no plugin for"}};

/// In the order of osc::Flavor.
inline constexpr std::array<std::string_view, 4> flavor_names{"create", "allocate", "shared",
                                                              "dynamic"};
inline constexpr mca::Text leave_to_mpi{
    {"osc_farside_leave_to_mpi", "",
     "Flavors of window that the MPI's own stack is to serve, between commas: create, allocate, "
     "shared or dynamic",
     [](const mca::Parameter& /*self*/, std::string_view text) -> std::string {
         const auto is_flavor = [](const auto& name) {
             return std::ranges::count(flavor_names, name) != 0;
         };
         return std::ranges::all_of(mca::parse_list(lower_case(text)), is_flavor)
                    ? ""
                    : "give some of create, allocate, shared and dynamic";
     }}};

inline constexpr std::array<const mca::Parameter*, 10> all{&priority,
                                                           &report,
                                                           &trace,
                                                           &check,
                                                           &explained_errors,
                                                           &check_leaks,
                                                           &coarray_workaround,
                                                           &eager_gets,
                                                           &leave_to_mpi,
                                                           &keep_gpu_windows};

inline constexpr mca::Flag shared_alloc_mem{
    {"mpool_farside_enable", "false",
     "Take MPI_Alloc_mem's memory from shared memory, so that the node's other ranks reach windows "
     "on it by load and store. The info key farside_shared does that for one call."}};

inline constexpr std::array<const mca::Parameter*, 1> of_memory{&shared_alloc_mem};

/// The parameters whose names start alike.
struct Family {
    std::string_view prefix;
    std::vector<const mca::Parameter*> members;
};

/// All of Farside's own, whether or not their components were built.
inline std::vector<Family> families() {
    const auto family = [](std::string_view prefix, const auto&... lists) {
        Family result{prefix, {}};
        (result.members.insert(result.members.end(), lists.begin(), lists.end()), ...);
        return result;
    };
    return {family("farside_", mca::parameters::all),
            family("osc_farside_", all, osc::parameters::all),
            family("mpool_farside_", of_memory),
            family("btl_sm_", btl::sm::parameters::all),
            family("btl_verbs_", btl::verbs::parameters::all),
            family("btl_uct_", btl::uct::parameters::all),
            family("btl_ofi_", btl::ofi::parameters::all)};
}

}  // namespace farside::mpi::parameters
