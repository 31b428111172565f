// The osc component's life, from registration to MPI_Finalize.

#include <cstdlib>
#include <exception>
#include <vector>

#include "btl_ofi/parameters.hpp"
#include "btl_sm/parameters.hpp"
#include "btl_uct/parameters.hpp"
#include "btl_verbs/parameters.hpp"
#include "mca/parameters.hpp"
#include "opal/log.hpp"
#include "openmpi/engine.hpp"
#include "openmpi/entries.h"
#include "openmpi/internals.h"
#include "openmpi/osc_parameters.hpp"
#include "openmpi/parameters.hpp"
#include "openmpi/performance_variables.hpp"
#include "openmpi/report.hpp"
#include "openmpi/variables.h"
#include "osc_rdma/parameters.hpp"

using namespace farside;
using namespace farside::openmpi;

namespace {

struct ParameterFamily {
    std::string_view prefix;
    std::vector<const mca::Parameter*> members;
};

template <class... Lists>
ParameterFamily family(std::string_view prefix, const Lists&... lists) {
    ParameterFamily result{prefix, {}};
    (result.members.insert(result.members.end(), lists.begin(), lists.end()), ...);
    return result;
}

/// The BTLs' too: windows use a BTL whether or not Open MPI has loaded its bridge.
std::vector<ParameterFamily> parameter_families() {
    return {family("osc_farside_", parameters::all, osc::parameters::all),
            family("farside_", mca::parameters::all),
            family("btl_sm_", btl::sm::parameters::all),
            family("btl_ofi_", btl::ofi::parameters::all),
            family("btl_uct_", btl::uct::parameters::all),
            family("btl_verbs_", btl::verbs::parameters::all)};
}

/// Nothing here is worth ending the job for.
template <class Step>
void attempt(Step step) noexcept {
    try {
        step();
    } catch (const std::exception& error) {
        warn(error.what());
    }
}

/// Waits for the process to exit, because Open MPI closes the BTLs after this component.
void report_leaks_at_exit() {
    static const int rank = farside_world_rank();
    const auto report = [] {
        attempt([] {
            const std::string live = live_objects();
            warn(concat("rank ", rank, live.empty() ? " left no live objects" : " leaked ", live));
        });
    };
    if (std::atexit(report) != 0) report();
}

}  // namespace

void farside_component_register() {
    attempt([] {
        for (const ParameterFamily& each : parameter_families()) register_parameters(each.members);
        register_performance_variables();
    });
}

int farside_component_init(bool thread_multiple) {
    engine::prepare(thread_multiple);
    int priority = 0;
    attempt([&] {
        priority = static_cast<int>(parameters::priority.get());
        for (const ParameterFamily& each : parameter_families()) {
            openmpi::warn_of_unknown_parameters(each.prefix, each.members);
        }
    });
    return priority;
}

void farside_component_ready() {
    farside_tolerate_bad_accumulate_ops();
    attempt(schedule_report);
}

void farside_component_finalize() {
    engine::stop();
    farside_hints_forget();
    attempt([] {
        if (parameters::check_leaks.get()) report_leaks_at_exit();
    });
}
