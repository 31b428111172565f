#include "pmpi/host/life.hpp"

#include <cstdlib>
#include <mutex>

#include "mpi/entries/stock.hpp"
#include "mpi/errors.hpp"
#include "mpi/parameters.hpp"
#include "mpi/report/report.hpp"
#include "mpi/runtime.hpp"
#include "mpi/window/table.hpp"
#include "opal/log.hpp"
#include "opal/topology.hpp"
#include "pmpi/host/progress.hpp"
#include "pmpi/host/requests.hpp"
#include "pmpi/host/sessions.hpp"

namespace farside {
namespace pmpi {
namespace {

using mpi::call_stock;

struct Models {
    std::recursive_mutex mutex;  ///< the program's callbacks may start and end Sessions
    bool has_world = false;
    std::vector<Session> sessions;
    bool has_reported = false;
    /// As granted. MPI_Query_thread knows nothing of Sessions, and MPI_T_init_thread may change it.
    bool has_threads = false;
    MPI_Comm self_in_world = MPI_COMM_NULL;
    std::optional<OwnSession> own_session;
};

/// Never destroyed: programs finalize in their exit handlers.
Models& models() {
    static Models& instance = *new Models;
    return instance;
}

/// Until the last of the program's callbacks in its last model's end.
std::atomic<bool> running = false;
std::atomic<MPI_Comm> quiet = MPI_Comm();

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

void begin() {
    mpi::host::with_world_group(mpi::note_world_group);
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
    running = true;
    models().has_reported = false;
    mpi::prepare_reports();
}

void note_new_model(bool has_threads) {
    quiet = MPI_Comm();
    if (has_threads && !std::exchange(models().has_threads, true)) mpi::runtime::allow_threads();
    if (!running) begin();
}

void stop_calling_mpi() noexcept {
    running = false;
    stop_progress();
    if (models().own_session) models().own_session->free_communicator();
}

/// The engine outlives the MPI, whose last barrier shows that no rank needs it any more.
void end() {
    models().own_session.reset();
    models().has_threads = false;
    quiet = MPI_Comm();
    mpi::window_table::clear();
    mpi::runtime::stop();
}

int after_last_callback(MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* /*state*/) {
    const std::lock_guard guard(models().mutex);
    if (models().sessions.empty()) stop_calling_mpi();
    quiet = MPI_Comm();
    if (models().self_in_world != MPI_COMM_NULL) PMPI_Comm_free(&models().self_in_world);
    return MPI_SUCCESS;
}

void note_world(int thread_level) {
    const std::lock_guard guard(models().mutex);
    models().has_world = true;
    note_new_model(thread_level == MPI_THREAD_MULTIPLE);
#ifdef OPEN_MPI
    mpi::call_at_finalize(MPI_COMM_SELF, after_last_callback);
#else
    mpi::call_at_finalize(MPI_COMM_WORLD, after_last_callback);  // windows work until then
#endif
    mpi::report_at_finalize();
    models().has_reported = true;
}

}  // namespace

int init(int* count, char*** arguments) {
    const int code = call_stock<"PMPI_Init">(count, arguments);
    int level = MPI_THREAD_SINGLE;
    if (code == MPI_SUCCESS && !models().has_world && PMPI_Query_thread(&level) == MPI_SUCCESS)
        attempt([&] { note_world(level); });
    return code;
}

int init_thread(int* count, char*** arguments, int required, int* provided) {
    const int code = call_stock<"PMPI_Init_thread">(count, arguments, required, provided);
    if (code == MPI_SUCCESS && !models().has_world)
        attempt([&] { note_world(provided ? *provided : required); });
    return code;
}

int finalize() {
    if (running) pause_hook();
    const int code = call_stock<"PMPI_Finalize">();
    const std::lock_guard guard(models().mutex);
    if (!std::exchange(models().has_world, false)) return code;
    if (!models().sessions.empty()) {
        resume_hook();
        return code;
    }
    // Our own Session may have kept the MPI from running the callbacks yet.
    if (running) stop_calling_mpi();
    end();
    return code;
}

int session_init(MPI_Info info, MPI_Errhandler handler, Session* session) {
    const int code = call_stock<"PMPI_Session_init">(info, handler, session);
    if (code != MPI_SUCCESS) return code;
    attempt([&] {
        const std::lock_guard guard(models().mutex);
        models().sessions.push_back(*session);
        note_new_model(has_thread_multiple(*session));
    });
    return code;
}

int session_finalize(Session* session) {
    const std::lock_guard guard(models().mutex);
    std::vector<Session>& sessions = models().sessions;
    const bool is_last = session && !models().has_world && sessions == std::vector{*session};
    if (is_last) {
        if (!models().has_reported && mpi::reports_are_wanted())
            attempt([&] { with_world_communicator(*session, mpi::deliver_reports); });
        pause_hook();
        stop_calling_mpi();
        models().own_session.reset();
    }
    if (session) std::erase(sessions, *session);
    const int code = call_stock<"PMPI_Session_finalize">(session);
    if (is_last) end();
    return code;
}

}  // namespace pmpi

namespace mpi::host {

using pmpi::models;

bool is_running() noexcept { return pmpi::running.load(std::memory_order_relaxed); }

std::string btl_list() { return mca::user_setting("btl").value_or(""); }

void with_world_group(const std::function<void(MPI_Group)>& use) {
    const std::lock_guard guard(models().mutex);
    MPI_Group group = MPI_GROUP_NULL;
    if (models().has_world) {
        PMPI_Comm_group(MPI_COMM_WORLD, &group);
    } else {
        group = pmpi::group_of(models().sessions.front(), "mpi://WORLD");
    }
    use(group);
    PMPI_Group_free(&group);
}

bool has_world_model() noexcept { return models().has_world; }

/// What is made while the program has a Session may outlive the World, and no call tells which
/// Session it belongs to. So it gets a communicator from a Session of our own, which outlives them
/// all.
MPI_Comm quiet_communicator() {
    if (MPI_Comm known = pmpi::quiet) return known;
    const std::lock_guard guard(models().mutex);
    std::optional<pmpi::OwnSession>& session = models().own_session;
    if (!session && !models().sessions.empty()) session.emplace(models().has_threads);
    if (session) return pmpi::quiet = session->communicator();
    if (models().self_in_world == MPI_COMM_NULL) models().self_in_world = make_quiet_communicator();
    return pmpi::quiet = models().self_in_world;
}

void start(HostConfig& config) {
    const long ranks_here = pmpi::ranks_on_node(config.world_size);
    config.single_node = ranks_here == config.world_size;
    config.ranks_on_node = ranks_here;
    config.thread_multiple = models().has_threads;
    config.oversubscribed = ranks_here > cpus_of_launcher();
    pmpi::start_requests();
    pmpi::start_progress();
}

void stop() noexcept { pmpi::forget_progress(); }

}  // namespace mpi::host
}  // namespace farside
