#include "mpi/errors.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>
#include <set>
#include <thread>

#include "mca/lines/lines.hpp"
#include "mca/settings.hpp"
#include "mpi/parameters.hpp"
#include "mpi/report/early_end.hpp"
#include "mpi/report/watching.hpp"
#include "mpi/runtime.hpp"
#include "mpi/window/window.hpp"
#include "opal/log.hpp"
#include "opal/topology.hpp"

namespace farside::mpi {
namespace {

int rank_in_world = 0;
int ranks_in_world = 1;

/// Hydra drops what it hasn't yet read from a rank's pipe when the job is aborted.
void await_reader_of_stderr() {
    struct stat file {};
    if (fstat(STDERR_FILENO, &file) != 0 || !S_ISFIFO(file.st_mode)) return;
    for (int naps_left = 500; naps_left > 0; --naps_left) {
        if (int unread = 0; ioctl(STDERR_FILENO, FIONREAD, &unread) != 0 || unread == 0) return;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

}  // namespace

int error_class(Status status) noexcept {
    switch (status) {
        case Status::ok: return MPI_SUCCESS;
        case Status::bad_argument: return MPI_ERR_ARG;
        case Status::bad_rank: return MPI_ERR_RANK;
        case Status::bad_type: return MPI_ERR_TYPE;
        case Status::bad_operation: return MPI_ERR_OP;
        case Status::truncated: return MPI_ERR_TRUNCATE;
        case Status::out_of_range: return MPI_ERR_RMA_RANGE;
        case Status::wrong_epoch: return MPI_ERR_RMA_SYNC;
        case Status::bad_attach: return MPI_ERR_RMA_ATTACH;
        case Status::wrong_flavor: return MPI_ERR_RMA_FLAVOR;
        case Status::not_shared: return MPI_ERR_RMA_SHARED;
        case Status::no_memory: return MPI_ERR_NO_MEM;
        case Status::unsupported: return MPI_ERR_UNSUPPORTED_OPERATION;
        case Status::unreachable:
        case Status::transport_failed:
        case Status::peer_failed: return MPI_ERR_OTHER;
    }
    return MPI_ERR_INTERN;
}

void note_world_group(MPI_Group world) noexcept {
    PMPI_Group_rank(world, &rank_in_world);
    PMPI_Group_size(world, &ranks_in_world);
}

int world_rank() noexcept { return rank_in_world; }
int world_size() noexcept { return ranks_in_world; }

MPI_Comm make_quiet_communicator() {
    MPI_Comm comm = MPI_COMM_NULL;
    // A split, because a duplicate would run the program's callbacks for copying attributes.
    if (PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &comm) != MPI_SUCCESS)
        fail(Status::no_memory, "the MPI has no room for another communicator.");
    PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

void warn_as_rank(std::string_view message) noexcept {
    attempt([&] {
        warn(concat("rank ", world_rank(), " (", host_name(), "): ", message));
        await_reader_of_stderr();
    });
}

void warn_once(const std::string& message) {
    mca::warn_once(concat("rank ", world_rank(), " (", host_name(), "): ", message));
}

void explain_error(const Window& window, std::string_view cause,
                   std::optional<Call> call) noexcept {
    const bool is_needed =
        window.has_fatal_errors() || is_verbose(Topic::osc) || watching::checks();
    attempt([&] {
        static const std::uint64_t limit = parameters::explained_errors.get();
        static std::atomic<std::uint64_t> handled = 0;
        const std::uint64_t number = is_needed ? 0 : ++handled;
        if (number > limit) return;
        warn_as_rank(concat(cause, "\nThat was ",
                            call ? "in " + name_of(*call) : "a request's error, found", " at ",
                            lines::place_of(lines::capture_stack()), ", on ",
                            window.engine().inspector().label().in_words(), ".",
                            number != 0 && number == limit
                                ? "\nFurther errors that the program handles go unexplained; see "
                                  "osc_farside_explained_errors."
                                : ""));
    });
}

bool tolerates(const Window& window, Slip slip, const char* what) {
    if (slip == Slip::serious && !window.has_fatal_errors()) return false;
    static std::mutex mutex;
    static auto& known = *new std::set<std::pair<CallSite, const char*>>;  // outlives exit handlers
    const CallSite site = lines::program_site();
    const std::lock_guard guard(mutex);
    if (!known.emplace(site, what).second) return true;
    const osc::Inspector& inspector = window.engine().inspector();
    const std::string& place = lines::place_of(site);
    if (inspector.is_first_to_warn(std::hash<std::string>()(place + what))) {
        warn_once(concat("the call at ", place, ", on ", inspector.label().in_words(),
                         ", is wrong: ", what, ". It is carried out all the same."));
    }
    return true;
}

int report_error(Call call, Window& window, const std::exception& error) {
    explain_error(window, error.what(), call);
    runtime::count_error();
    if (window.has_fatal_errors()) early_end::report_now("a fatal error");
    int code = dynamic_cast<const std::bad_alloc*>(&error) ? MPI_ERR_NO_MEM : MPI_ERR_INTERN;
    if (const auto* ours = dynamic_cast<const Error*>(&error)) code = error_class(ours->status());
    if (const auto* misuse = dynamic_cast<const Misuse*>(&error)) code = misuse->error_class();
    return code;
}

}  // namespace farside::mpi
