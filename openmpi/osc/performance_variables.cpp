#include "openmpi/osc/performance_variables.hpp"

#include <mpi.h>

#include "mpi/runtime.hpp"
#include "opal/text.hpp"
#include "openmpi/osc/entries.h"
#include "openmpi/osc/internals.h"

namespace farside::openmpi {
namespace {

// Counters are numbered by kind, then by path, then operations before bytes. Errors come last.
constexpr std::size_t per_path = 2;
constexpr std::size_t per_kind = per_path * osc::path_names.size();
constexpr std::size_t errors_counter = per_kind * osc::kind_names.size();

}  // namespace

void register_performance_variables() {
    std::size_t counter = 0;
    for (const std::string_view kind : osc::kind_names) {
        for (const std::string_view path : osc::path_names) {
            const std::string name = concat(kind, "_", path);
            const std::string which = concat(kind, " operations that this rank sent by ", path);
            farside_declare_counter(concat(name, "_operations").c_str(),
                                    concat("Number of ", which).c_str(), false, counter++);
            farside_declare_counter(concat(name, "_bytes").c_str(),
                                    concat("Bytes of target memory in ", which).c_str(), true,
                                    counter++);
        }
    }
    farside_declare_counter("errors",
                            "Number of this rank's one-sided calls and requests that failed", false,
                            errors_counter);
    farside_declare_wait_timer("wait_seconds",
                               "Time that this rank spent waiting in one-sided synchronisation");
}

}  // namespace farside::openmpi

using namespace farside;
using namespace farside::openmpi;

unsigned long long farside_counter_value(size_t counter) {
    const osc::Statistics statistics = mpi::runtime::statistics();
    if (counter == errors_counter) return statistics.errors;
    const osc::Traffic& traffic =
        statistics.traffic[counter / per_kind][counter % per_kind / per_path];
    return counter % per_path == 0 ? traffic.operations : traffic.bytes;
}

double farside_wait_seconds() {
    return static_cast<double>(mpi::runtime::statistics().wait_nanoseconds) / 1e9;
}

void farside_wait_seconds_wanted(bool wanted) { mpi::runtime::want_wait_times(wanted); }
