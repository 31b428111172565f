#include "mpi/errors.hpp"

#include "mca/lines/lines.hpp"
#include "mca/settings.hpp"
#include "mpi/parameters.hpp"
#include "mpi/runtime.hpp"
#include "mpi/window/window.hpp"
#include "opal/log.hpp"
#include "opal/topology.hpp"

namespace farside::mpi {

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
        case Status::no_memory: return MPI_ERR_NO_MEM;
        case Status::unsupported: return MPI_ERR_UNSUPPORTED_OPERATION;
        case Status::unreachable:
        case Status::transport_failed:
        case Status::peer_failed: return MPI_ERR_OTHER;
    }
    return MPI_ERR_INTERN;
}

int world_rank() noexcept {
    static const int rank = [] {
        int number = 0;
        PMPI_Comm_rank(MPI_COMM_WORLD, &number);
        return number;
    }();
    return rank;
}

void warn_as_rank(std::string_view message) noexcept {
    attempt([&] { warn(concat("rank ", world_rank(), " (", host_name(), "): ", message)); });
}

void warn_once(const std::string& message) {
    mca::warn_once(concat("rank ", world_rank(), " (", host_name(), "): ", message));
}

void explain_error(MPI_Win win, std::string_view cause, std::optional<Call> call) noexcept {
    MPI_Errhandler handler = MPI_ERRORS_ARE_FATAL;
    if (PMPI_Win_get_errhandler(win, &handler) != MPI_SUCCESS) return;
    bool aborts = handler == MPI_ERRORS_ARE_FATAL;
#ifdef MPI_ERRORS_ABORT
    aborts = aborts || handler == MPI_ERRORS_ABORT;
#endif
    PMPI_Errhandler_free(&handler);
    attempt([&] {
        static const std::uint64_t limit = parameters::explained_errors.get();
        static std::atomic<std::uint64_t> handled = 0;
        const std::uint64_t number = aborts || is_verbose(Topic::osc) ? 0 : ++handled;
        if (number > limit) return;
        const Window* window = host::find_window(win);
        warn_as_rank(
            concat(cause, "\nThat was ", call ? "in " + name_of(*call) : "a request's error, found",
                   " at ", lines::place_of(call_site()),
                   window ? ", on " + window->engine().inspector().label().in_words() : "", ".",
                   number != 0 && number == limit
                       ? "\nFurther errors that the program handles go unexplained; see "
                         "osc_farside_explained_errors."
                       : ""));
    });
}

int report_error(Call call, Window& window, const std::exception& error) {
    explain_error(window.handle(), error.what(), call);
    runtime::count_error();
    int code = dynamic_cast<const std::bad_alloc*>(&error) ? MPI_ERR_NO_MEM : MPI_ERR_INTERN;
    if (const auto* ours = dynamic_cast<const Error*>(&error)) code = error_class(ours->status());
    if (const auto* misuse = dynamic_cast<const Misuse*>(&error)) code = misuse->error_class();
    if (!host::raises_errors) PMPI_Win_call_errhandler(window.handle(), code);
    return code;
}

}  // namespace farside::mpi
