#include "openmpi/engine.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "opal/log.hpp"
#include "opal/topology.hpp"
#include "openmpi/datatype.hpp"
#include "openmpi/internals.h"
#include "openmpi/parameters.hpp"
#include "openmpi/requests.hpp"
#include "openmpi/variables.h"

namespace farside::openmpi::engine {
namespace {

/// How many CPUs `process` may run on; 0 if that can't be learned.
long affinity_size(pid_t process) {
    cpu_set_t cpus;
    return sched_getaffinity(process, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0;
}

/// The CPUs that this node's ranks have between them. A rank's own binding says little, so this
/// asks the launcher, which is the parent unless a script stands between.
long usable_cpus() {
    const long shared = std::max(affinity_size(0), affinity_size(getppid()));
    const bool bound_by_mpirun = mca::user_setting("orte_bound_at_launch").has_value();
    return shared == 0 || bound_by_mpirun ? sysconf(_SC_NPROCESSORS_ONLN) : shared;
}

HostConfig host_config(bool thread_multiple) {
    const int ranks_here = farside_ranks_on_node();
    return {
        .world_rank = farside_world_rank(),
        .node_name = farside_node_name(),
        .node = node_id(),
        .machine = machine_id(),
        .machine_cpus = sysconf(_SC_NPROCESSORS_ONLN),
        .single_node = ranks_here == farside_group_size(farside_comm_group(MPI_COMM_WORLD)),
        .alone_on_node = ranks_here == 1,
        .thread_multiple = thread_multiple,
        .oversubscribed = farside_yields_when_idle() || ranks_here > usable_cpus(),
        .transports = mca::transport_policy(btl_list()),
    };
}

struct Datatypes {
    Datatypes() { start_datatypes(); }
    Datatypes(const Datatypes&) = delete;
    Datatypes& operator=(const Datatypes&) = delete;
    ~Datatypes() { stop_datatypes(); }
};

/// The engine with all that it needs from Open MPI.
class RunningEngine final : Host {
public:
    explicit RunningEngine(const HostConfig& config)
        : requests_(config.thread_multiple),
          module_(osc::load_component("rdma").start(*this, config)) {
        if (config.oversubscribed) on_crowding();
    }

    [[nodiscard]] osc::Module& module() const { return *module_; }
    RequestPool& requests() { return requests_; }

private:
    void progress() override { farside_progress(); }
    HostRequest* create_request(void* window_handle) override {
        return &requests_.start(*static_cast<WindowRequests*>(window_handle));
    }
    void complete_request(HostRequest* request, Status status) noexcept override {
        requests_.complete(*request, status);
    }
    void on_crowding() noexcept override {
        if (!user_chose_yielding_) farside_yield_when_idle();
    }

    const bool user_chose_yielding_ = mca::user_setting("mpi_yield_when_idle").has_value();
    Datatypes datatypes_;
    RequestPool requests_;
    Ref<osc::Module> module_;
};

struct State {
    std::mutex mutex;
    bool thread_multiple = false;
    /// Owned. No destructor may stop it: a program can exit with windows still open.
    RunningEngine* running = nullptr;
    osc::Statistics final_statistics;
    std::uint64_t refused_calls = 0;
    int wait_time_readers = 0;
};
constinit State state;

int make_progress() { return static_cast<int>(state.running->module().progress()); }

}  // namespace

void prepare(bool thread_multiple) noexcept { state.thread_multiple = thread_multiple; }

osc::Module& start() {
    const std::lock_guard guard(state.mutex);
    if (!state.running) {
        adopt_openmpi_settings();
        const HostConfig config = host_config(state.thread_multiple);
        explain(Topic::osc, "starting the one-sided engine with btl \"", config.transports.btl_list,
                "\"; waits ", config.oversubscribed ? "yield the core" : "spin");
        state.running = new RunningEngine(config);
        state.running->module().time_waits(state.wait_time_readers > 0);
        farside_progress_register(make_progress);
    }
    return state.running->module();
}

void stop() noexcept {
    const std::lock_guard guard(state.mutex);
    if (!state.running) return;
    farside_progress_unregister(make_progress);
    state.final_statistics = state.running->module().statistics();
    delete std::exchange(state.running, nullptr);
}

RequestPool& requests() noexcept { return state.running->requests(); }

osc::Statistics statistics() noexcept {
    const std::lock_guard guard(state.mutex);
    osc::Statistics all =
        state.running ? state.running->module().statistics() : state.final_statistics;
    all.errors += state.refused_calls;
    return all;
}

std::vector<osc::Route> routes() {
    const std::lock_guard guard(state.mutex);
    return state.running ? state.running->module().routes() : std::vector<osc::Route>();
}

void count_error() noexcept {
    const std::lock_guard guard(state.mutex);
    ++state.refused_calls;
}

void want_wait_times(bool wanted) noexcept {
    const std::lock_guard guard(state.mutex);
    state.wait_time_readers += wanted ? 1 : -1;
    if (state.running) state.running->module().time_waits(state.wait_time_readers > 0);
}

}  // namespace farside::openmpi::engine
