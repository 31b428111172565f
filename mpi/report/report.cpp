// Brings each rank's figures and events to rank 0, and delivers the report and the trace.

#include "mpi/report/report.hpp"

#include <cerrno>
#include <fstream>
#include <mutex>

#include "mca/codec.hpp"
#include "mpi/errors.hpp"
#include "mpi/parameters.hpp"
#include "mpi/report/collection.hpp"
#include "mpi/report/summary.hpp"
#include "mpi/report/watching.hpp"
#include "mpi/runtime.hpp"
#include "opal/log.hpp"

namespace farside::mpi {
namespace {

struct RankReport {
    RankFigures figures;
    Bytes profile;
    FARSIDE_FIELDS(figures.statistics, figures.routes, profile)
};

std::string own_report() {
    RankReport report{{runtime::statistics(), {}}, {}};
    for (const osc::TransportUse& route : runtime::routes())
        report.figures.routes.push_back(compact_route(world_rank(), route));
    if (watching::module()) report.profile = watching::module()->profile();
    const Bytes bytes = codec::encode(report);
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Closes the file, and says so if it could not be written.
bool was_written(std::ofstream& file, std::string_view what, std::string_view path,
                 const mca::Parameter& parameter, std::string_view instead = "") {
    if (file) file.close();
    if (!file) {
        warn(concat("cannot write the ", what, " to \"", path, "\" (", parameter.name,
                    "): ", errno_text(errno), ".", instead));
    }
    return file.good();
}

void deliver(const Summary& summary) {
    insight::Module* details = watching::module();
    if (const std::string path = parameters::report.get().file; !path.empty()) {
        const std::string name = lower_case(path);
        const bool is_page = details && (name.ends_with(".html") || name.ends_with(".htm"));
        const std::string text = is_page ? details->as_page(as_table(summary))
                                         : as_json(summary, details ? details->as_json() : "");
        std::ofstream file(path);
        file << text;
        if (was_written(file, "report", path, parameters::report, "\nHere it is as a table."))
            return;
    }
    warn(as_table(summary) + (details ? details->as_table() : ""));
}

void write_report(MPI_Comm world) {
    std::vector<RankFigures> figures;
    collect(
        world, [given = false]() mutable { return std::exchange(given, true) ? "" : own_report(); },
        [&](int rank, std::string_view piece) {
            auto report = codec::decode<RankReport>(std::as_bytes(std::span(piece)));
            figures.resize(rank);
            figures.push_back(std::move(report.figures));
            if (watching::module() && !report.profile.empty())
                watching::module()->merge(rank, report.profile);
        });
    if (!figures.empty()) deliver(summarize(figures));
}

void write_trace(MPI_Comm world) {
    insight::Module* events = watching::module();
    const std::int64_t own_start =
        events ? static_cast<std::int64_t>(events->trace_start()) : INT64_MAX;
    std::int64_t start = 0;
    PMPI_Allreduce(&own_start, &start, 1, MPI_INT64_T, MPI_MIN, world);

    std::string path = parameters::trace.get().file;
    if (path.empty()) path = "farside-trace.json";
    std::ofstream file;
    if (world_rank() == 0) file.open(path);
    int error = errno;
    file << R"({"displayTimeUnit":"ns","traceEvents":[)";
    collect(
        world, [&] { return events ? events->next_events(start) : ""; },
        [&, skip = std::size_t{1}](int /*rank*/, std::string_view piece) mutable {
            if (file && !(file << piece.substr(std::exchange(skip, 0)))) error = errno;
        });
    errno = error;
    file << "\n]}\n";
    if (world_rank() == 0) was_written(file, "trace", path, parameters::trace);
}

/// At the process's exit, because Open MPI closes the BTLs after the engine.
void report_leaks() {
    attempt([] {
        const std::string live = live_objects();
        warn(concat("rank ", world_rank(), live.empty() ? " left no live objects" : " leaked ",
                    live));
    });
}

}  // namespace

void call_at_finalize(MPI_Comm comm, MPI_Comm_delete_attr_function* call) {
    int key = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call, &key, nullptr);
    PMPI_Comm_set_attr(comm, key, nullptr);
    PMPI_Comm_free_keyval(&key);
}

void prepare_reports() {
    static std::once_flag once;
    std::call_once(once, [] {
        if (parameters::check_leaks.get() && std::atexit(report_leaks) != 0) throw std::bad_alloc();
        if (parameters::report.get().wanted) runtime::want_wait_times(true);
    });
    watching::start();
}

bool reports_are_wanted() {
    return parameters::report.get().wanted || parameters::trace.get().wanted || watching::module();
}

void deliver_reports(MPI_Comm world) noexcept {
    if (watching::module()) attempt([] { watching::module()->finish(); });
    attempt([&] {
        if (parameters::report.get().wanted) write_report(world);
        if (parameters::trace.get().wanted) write_trace(world);
    });
}

void report_at_finalize() {
    if (!reports_are_wanted()) return;
    call_at_finalize(MPI_COMM_SELF, [](MPI_Comm, int, void*, void*) {
        deliver_reports(MPI_COMM_WORLD);
        return MPI_SUCCESS;
    });
}

}  // namespace farside::mpi
