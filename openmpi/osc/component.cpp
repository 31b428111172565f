// The osc component's life, from registration to MPI_Finalize.

#include <algorithm>

#include "mpi/errors.hpp"
#include "mpi/host.hpp"
#include "mpi/parameters.hpp"
#include "mpi/report/report.hpp"
#include "mpi/runtime.hpp"
#include "opal/log.hpp"
#include "opal/topology.hpp"
#include "openmpi/osc/entries.h"
#include "openmpi/osc/performance_variables.hpp"
#include "openmpi/osc/requests.hpp"
#include "openmpi/parameters.hpp"

using namespace farside;

namespace {

bool several_threads = false;
std::atomic<bool> running = false;

}  // namespace

bool mpi::host::is_running() noexcept { return running.load(std::memory_order_relaxed); }
bool mpi::host::has_world_model() noexcept { return true; }
std::string mpi::host::btl_list() { return openmpi::btl_list(); }

void mpi::host::with_world_group(const std::function<void(MPI_Group)>& use) {
    MPI_Group group = MPI_GROUP_NULL;
    PMPI_Comm_group(MPI_COMM_WORLD, &group);
    use(group);
    PMPI_Group_free(&group);
}

MPI_Comm mpi::host::quiet_communicator() {
    static MPI_Comm comm = make_quiet_communicator();  // MPI_Finalize frees it
    return comm;
}

void mpi::host::start(HostConfig& config) {
    openmpi::adopt_openmpi_settings();
    const int ranks_here = farside_ranks_on_node();
    const bool bound_by_mpirun = mca::user_setting("orte_bound_at_launch").has_value();
    config.single_node = ranks_here == config.world_size;
    config.ranks_on_node = ranks_here;
    config.thread_multiple = several_threads;
    config.oversubscribed =
        farside_yields_when_idle() ||
        ranks_here > (bound_by_mpirun ? config.machine_cpus : cpus_of_launcher());
    if (openmpi::RequestPool::instance) return;
    openmpi::RequestPool::instance = new openmpi::RequestPool(several_threads);
    farside_progress_register(runtime::progress);
}

void mpi::host::stop() noexcept {
    if (openmpi::RequestPool::instance) farside_progress_unregister(runtime::progress);
    delete std::exchange(openmpi::RequestPool::instance, nullptr);
}

void mpi::host::progress() { farside_progress(); }

void mpi::host::on_crowding() noexcept {
    attempt([] {
        if (!mca::user_setting("mpi_yield_when_idle")) farside_yield_when_idle();
    });
}

// The BTLs' parameters too: windows use a BTL whether or not Open MPI has loaded its bridge.
void farside_component_register() {
    attempt([] {
        // In reverse, so that the component has a group in which to list libfarside's own.
        auto families = mpi::parameters::families();
        std::ranges::reverse(families);
        for (const auto& family : families) openmpi::register_parameters(family.members);
        openmpi::register_performance_variables();
    });
}

int farside_component_init(bool thread_multiple) {
    several_threads = thread_multiple;
    int priority = 0;
    attempt([&] {
        priority = static_cast<int>(mpi::parameters::priority.get());
        for (const auto& [prefix, members] : mpi::parameters::families())
            openmpi::warn_of_unknown_parameters(prefix, members);
    });
    return priority;
}

void farside_component_ready() {
    running = true;
    attempt([] {
        mpi::host::with_world_group(mpi::note_world_group);
        mpi::prepare_reports();
        mpi::report_at_finalize();
    });
}

void farside_component_finalize(bool was_outbid) {
    if (was_outbid && mpi::world_rank() == 0)
        warn(
            "another osc component served the windows: it has a higher priority than "
            "osc_farside_priority.");
    running = false;
    mpi::runtime::stop();
}
