#include "pmpi/host/life.hpp"

#include <cstdlib>

#include "mpi/errors.hpp"
#include "mpi/memory.hpp"
#include "mpi/parameters.hpp"
#include "mpi/report/report.hpp"
#include "mpi/runtime.hpp"
#include "opal/log.hpp"
#include "opal/topology.hpp"
#include "pmpi/host/progress.hpp"
#include "pmpi/host/requests.hpp"
#include "pmpi/host/shadows.hpp"
#include "pmpi/host/stock.hpp"
#include "pmpi/host/window.hpp"

namespace farside {
namespace pmpi {
namespace {

std::atomic<bool> running = false;

const std::string& btl_list() {
    static const std::string& list = *new std::string(mca::user_setting("btl").value_or(""));
    return list;
}

std::optional<std::uint64_t> number_in_environment(const char* name) {
    const char* text = std::getenv(name);
    return text ? mca::parse_number(text) : std::nullopt;
}

/// From the launcher, since not every rank need ever make a window. 0 if it doesn't say.
long ranks_on_node(int world_size) {
    if (world_size == 1) return 1;
    for (const char* name : {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
        if (const auto ranks = number_in_environment(name)) return static_cast<long>(*ranks);
    }
    return number_in_environment("SLURM_STEP_NUM_NODES") == 1U ? world_size : 0;
}

int after_last_callback(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*state*/) {
    running = false;
    stop_progress();
    stop_shadows();
    return MPI_SUCCESS;
}

void begin() {
    set_log_identity(concat("rank ", mpi::world_rank(), " (", host_name(), ")"));
    for (const auto& [topic, name] :
         {std::pair(Topic::osc, "osc_base_verbose"), std::pair(Topic::btl, "btl_base_verbose")}) {
        set_verbosity(topic, verbosity_in(mca::user_setting(name).value_or("0").c_str()));
    }
    if (mpi::world_rank() == 0) {
        for (const auto& [prefix, members] : mpi::parameters::families()) {
#ifdef OPEN_MPI
            if (prefix.starts_with("btl_")) continue;  // Open MPI 5 has BTLs of the same names
#endif
            mca::warn_of_unknown_parameters(prefix, members);
        }
    }
    mpi::call_at_finalize(after_last_callback);
    running = true;
    mpi::schedule_reports();
}

/// Runs `start` with Open MPI's `osc` set. It will make only shadows, for which its components
/// other than sm are slow, or complain.
int with_osc([[maybe_unused]] const char* components, auto start) {
#ifdef OPEN_MPI
    setenv("OMPI_MCA_osc", components, 1);
    const int code = start();
    unsetenv("OMPI_MCA_osc");
    return code;
#else
    return start();
#endif
}

int initialise(auto stock_init) {
    const int code = with_osc("sm", stock_init);
    if (code == MPI_SUCCESS && !running) attempt(begin);
    return code;
}

}  // namespace

bool is_running() noexcept { return running.load(std::memory_order_relaxed); }

int init(int* count, char*** arguments) {
    return initialise([&] { return FARSIDE_STOCK(PMPI_Init)(count, arguments); });
}

int init_thread(int* count, char*** arguments, int required, int* provided) {
    return initialise(
        [&] { return FARSIDE_STOCK(PMPI_Init_thread)(count, arguments, required, provided); });
}

/// This fixes `osc` too, before it is known whether a Session will need the MPI's own windows.
int init_tools(int required, int* provided) {
    return with_osc("^ucx", [&] { return FARSIDE_STOCK(PMPI_T_init_thread)(required, provided); });
}

/// The engine outlives the MPI, whose last barrier shows that no rank needs it any more.
int finalize() {
    if (running) end_hook();
    const int code = FARSIDE_STOCK(PMPI_Finalize)();
    if (!running) {
        drop_leaked_windows();
        mpi::runtime::stop();
    }
    return code;
}

int alloc_mem(MPI_Aint size, MPI_Info info, void* base) {
    void* memory = nullptr;
    attempt([&] {
        if (!running || size <= 0 || !base || !info || !mpi::has_shared_memory(btl_list())) return;
        InfoValue text;
        for (const char* asks_for_other_memory : {"mpool_hints", "mpi_memory_alloc_kinds"}) {
            if (look_up(info, asks_for_other_memory, text)) return;
        }
        const char* alignment = look_up(info, "mpi_minimum_memory_alignment", text);
        memory = mpi::allocate_shared(static_cast<std::size_t>(size),
                                      alignment ? mca::parse_number(alignment).value_or(0) : 0);
    });
    if (!memory) return FARSIDE_STOCK(PMPI_Alloc_mem)(size, info, base);
    *static_cast<void**>(base) = memory;
    return MPI_SUCCESS;
}

int free_mem(void* base) {
    return mpi::free_shared(base) ? MPI_SUCCESS : FARSIDE_STOCK(PMPI_Free_mem)(base);
}

}  // namespace pmpi

void mpi::host::start(HostConfig& config) {
    int world_size = 0;
    int threads = MPI_THREAD_SINGLE;
    PMPI_Comm_size(MPI_COMM_WORLD, &world_size);
    PMPI_Query_thread(&threads);
    const long ranks_here = pmpi::ranks_on_node(world_size);
    config.world_size = world_size;
    config.single_node = ranks_here == world_size;
    config.alone_on_node = ranks_here == 1;
    config.thread_multiple = threads == MPI_THREAD_MULTIPLE;
    config.oversubscribed = ranks_here > cpus_of_launcher();
    config.transports = mca::transport_policy(pmpi::btl_list());
    pmpi::start_requests();
    pmpi::start_progress();
}

void mpi::host::stop() noexcept {}

}  // namespace farside
