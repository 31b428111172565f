#include "mpi/runtime.hpp"

#include <unistd.h>

#include <mutex>

#include "mpi/datatype/cache.hpp"
#include "mpi/errors.hpp"
#include "mpi/host.hpp"
#include "mpi/parameters.hpp"
#include "mpi/report/early_end.hpp"
#include "mpi/report/report.hpp"
#include "mpi/report/watching.hpp"
#include "mpi/window/missing_ranks.hpp"
#include "mpi/window/table.hpp"
#include "opal/build.hpp"
#include "opal/log.hpp"
#include "opal/system.hpp"
#include "opal/topology.hpp"
#include "osc_rdma/direct/direct_path.hpp"

namespace farside::mpi::runtime {
namespace {

class EngineHost final : public Host {
    void progress() override { host::progress(); }
    HostRequest* create_request(void* window) override {
        return host::create_request(*static_cast<Window*>(window));
    }
    void complete_request(HostRequest* request, Status status) noexcept override {
        host::complete_request(*request, status);
    }
    void on_crowding() noexcept override { host::on_crowding(); }
    bool tolerates(void* window, Slip slip, const char* what) override {
        return mpi::tolerates(*static_cast<Window*>(window), slip, what);
    }
    std::string window_name(void* window) override { return static_cast<Window*>(window)->name(); }
};

struct State {
    std::mutex mutex;
    EngineHost engine_host;
    /// Owned. No destructor may stop it: a program can exit with windows still open.
    std::atomic<osc::Module*> engine = nullptr;
    std::atomic<osc::StatusService*> status_service = nullptr;  ///< likewise
    osc::Statistics final_statistics;
    std::atomic<std::uint64_t> failed_calls = 0;
    int wait_time_readers = 0;
};
constinit State state;

Ref<osc::Module> start_engine() {
    HostConfig config;
    config.world_rank = world_rank();
    config.world_size = world_size();
    config.node_name = host_name();
    config.node = node_id();
    config.machine = machine_id();
    config.machine_cpus = sysconf(_SC_NPROCESSORS_ONLN);
    for (const char* name : {"SLURM_LOCALID", "MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK"})
        config.local_rank =
            mca::parse_number(environment(name).value_or("")).value_or(config.local_rank);
    host::start(config);
    config.transports = mca::transport_policy(host::btl_list());
    start_datatypes();
    osc::Component& component = osc::load_component("rdma");
    if (component.build() != farside_build) {
        fail(Status::unsupported, "farside_osc_rdma.so is from build ", component.build(),
             " of Farside, and the rest from build ", std::string_view(farside_build),
             ".\nInstall Farside again, and see that farside_component_path names no other copy.");
    }
    explain(Topic::osc, "starting the one-sided engine with btl \"", config.transports.btl_list,
            "\"; waits ", config.oversubscribed ? "yield the core" : "spin");
    if (config.oversubscribed) host::on_crowding();
    return component.start(state.engine_host, config);
}

/// These have threads, so they wait for the first window.
void start_services() noexcept {
    try {
        if (osc::parameters::stall.get().count() != 0) {
            auto& component =
                static_cast<osc::StallComponent&>(mca::load_component("insight", "stall"));
            state.status_service = component.serve_status(early_end::join_in).detach();
        }
    } catch (const std::exception& error) {
        explain(Topic::osc, "farside-status won't reach this process: ", error.what());
    }
    attempt(prepare_partial_reports);
}

}  // namespace

osc::Module& start() {
    const std::lock_guard guard(state.mutex);
    if (!state.engine) {
        state.engine = start_engine().detach();
        state.engine.load()->time_waits(state.wait_time_readers > 0);
        start_services();
    }
    return *state.engine;
}

void allow_threads() {
    if (osc::Module* engine = state.engine) engine->allow_threads();
    window_table::for_each([](Window& window) { window.direct().expect_unseen_stores(); });
}

int progress() noexcept {
    osc::Module* engine = state.engine.load(std::memory_order_acquire);
    return engine ? static_cast<int>(engine->progress()) : 0;
}

void announce_end() {
    if (osc::StatusService* service = state.status_service) service->announce_end();
}

void stop() noexcept {
    early_end::stop();
    if (osc::StatusService* service = state.status_service.exchange(nullptr)) service->release();
    const std::lock_guard guard(state.mutex);
    if (osc::Module* engine = state.engine.exchange(nullptr)) {
        state.final_statistics = engine->statistics();
        engine->release();
    }
    watching::stop();
    stop_datatypes();
    forget_communicators();
    host::stop();
}

osc::Statistics statistics() noexcept {
    const std::lock_guard guard(state.mutex);
    osc::Statistics all = state.engine ? state.engine.load()->statistics() : state.final_statistics;
    all.errors += state.failed_calls;
    return all;
}

std::vector<osc::TransportUse> routes() {
    const std::lock_guard guard(state.mutex);
    return state.engine ? state.engine.load()->routes() : std::vector<osc::TransportUse>();
}

void count_error() noexcept { ++state.failed_calls; }

void want_wait_times(bool wanted) noexcept {
    const std::lock_guard guard(state.mutex);
    state.wait_time_readers += wanted ? 1 : -1;
    if (state.engine) state.engine.load()->time_waits(state.wait_time_readers > 0);
}

}  // namespace farside::mpi::runtime
