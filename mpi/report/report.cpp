// Brings each rank's figures and events to rank 0, and delivers the report and the trace.

#include "mpi/report/report.hpp"

#include <cerrno>
#include <ctime>
#include <fstream>
#include <mutex>

#include "mca/codec.hpp"
#include "mpi/errors.hpp"
#include "mpi/parameters.hpp"
#include "mpi/report/collection.hpp"
#include "mpi/report/early_end.hpp"
#include "mpi/report/file_names.hpp"
#include "mpi/report/parts_folder.hpp"
#include "mpi/report/summary.hpp"
#include "mpi/report/watching.hpp"
#include "mpi/runtime.hpp"
#include "opal/log.hpp"

namespace farside::mpi {
namespace {

constexpr std::string_view start_of_trace = R"({"displayTimeUnit":"ns")";
constexpr std::string_view start_of_events = R"(,"traceEvents":[)";
constexpr std::string_view end_of_trace = "\n]}\n";

/// Of this rank's MPI, in seconds of the system's clock.
std::time_t start_time = 0;

struct RankReport {
    RankFigures figures;
    Bytes profile;
    FARSIDE_FIELDS(figures.statistics, figures.routes, profile)
};

std::string own_report(const std::vector<osc::TransportUse>& routes) {
    RankReport report{{runtime::statistics(), {}}, {}};
    for (const osc::TransportUse& route : routes)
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

/// Takes the ranks' reports in their order.
class JobReport {
public:
    void add(int rank, std::string_view piece) {
        auto report = codec::decode<RankReport>(std::as_bytes(std::span(piece)));
        figures_.resize(rank);
        figures_.push_back(std::move(report.figures));
        if (details_ && !report.profile.empty()) details_->merge(rank, report.profile);
    }

    /// `ending` has only what marks a summary as partial.
    void deliver(const Summary& ending = {}) {
        figures_.resize(world_size());
        Summary summary = summarize(figures_);
        summary.is_spawned = is_spawned();
        summary.ended_by = ending.ended_by;
        summary.missing_ranks = ending.missing_ranks;
        const std::string pattern = parameters::report.get().file;
        if (pattern.empty() || !write(summary, file_for(pattern)))
            warn(as_table(summary) + (details_ ? details_->as_table() : ""));
    }

private:
    bool write(const Summary& summary, const std::string& path) {
        const std::string name = lower_case(path);
        const bool is_page = details_ && (name.ends_with(".html") || name.ends_with(".htm"));
        const std::string text = is_page ? details_->as_page(as_table(summary), caveat_of(summary))
                                         : as_json(summary, details_ ? details_->as_json() : "");
        std::ofstream file(path);
        file << text;
        return was_written(file, "report", path, parameters::report, "\nHere it is as a table.");
    }

    std::vector<RankFigures> figures_;
    Ref<insight::Module> details_ =
        watching::module() ? watching::make_merger() : Ref<insight::Module>();
};

void write_report(MPI_Comm world) {
    JobReport report;
    collect(
        world,
        [given = false]() mutable {
            return std::exchange(given, true) ? "" : own_report(runtime::routes());
        },
        [&](int rank, std::string_view piece) { report.add(rank, piece); });
    if (world_rank() == 0) report.deliver();
}

std::string trace_pattern() {
    const std::string pattern = parameters::trace.get().file;
    return pattern.empty() ? "farside-trace.json" : pattern;
}

void write_trace(MPI_Comm world) {
    insight::Module* events = watching::module();
    const std::int64_t own_start =
        events ? static_cast<std::int64_t>(events->trace_start()) : INT64_MAX;
    std::int64_t start = 0;
    PMPI_Allreduce(&own_start, &start, 1, MPI_INT64_T, MPI_MIN, world);

    const std::string path = file_for(trace_pattern());
    std::ofstream file;
    if (world_rank() == 0) file.open(path);
    int error = errno;
    file << start_of_trace << start_of_events;
    collect(
        world, [&] { return events ? events->next_events(start) : ""; },
        [&, skip = std::size_t{1}](int /*rank*/, std::string_view piece) mutable {
            if (file && !(file << piece.substr(std::exchange(skip, 0)))) error = errno;
        });
    errno = error;
    file << end_of_trace;
    if (world_rank() == 0) was_written(file, "trace", path, parameters::trace);
}

/// Each part starts with a line for the cause of the end, which is empty if it was another rank's.
Summary ending_of(const PartsFolder::Parts& parts) {
    Summary ending;
    for (int rank = 0; rank < world_size(); ++rank) {
        std::string cause;
        if (!parts.contains(rank)) {
            ending.missing_ranks.push_back(rank);
        } else if (!ending.ended_by && std::getline(std::ifstream(parts.at(rank)), cause) &&
                   !cause.empty()) {
            ending.ended_by = cause;
        }
    }
    if (!ending.ended_by) ending.ended_by = "another rank's end";
    return ending;
}

std::ifstream open_part(const std::filesystem::path& path) {
    std::ifstream part(path, std::ios::binary);
    part.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    return part;
}

void write_partial_report(std::string_view cause) {
    // Routes need the engine's lock, which only the program's threads may take.
    const std::string own = own_report({});
    const auto merge = [](const PartsFolder::Parts& parts) {
        JobReport report;
        for (const auto& [rank, path] : parts) {
            std::ifstream part = open_part(path);
            report.add(rank, std::string(std::istreambuf_iterator<char>(part), {}));
        }
        report.deliver(ending_of(parts));
    };
    PartsFolder(parts_folder_for(parameters::report.get().file), start_time)
        .contribute([&](std::ostream& part) { part << cause << '\n'
                                                   << own; }, merge);
}

void write_partial_trace(std::string_view cause, insight::Module& events) {
    const auto merge = [](const PartsFolder::Parts& parts) {
        const std::string path = file_for(trace_pattern());
        // SIGKILL may come at any moment, and must not leave half a file under that name.
        std::error_code ignored;
        const auto kind = std::filesystem::symlink_status(path, ignored);
        const std::string draft =
            !exists(kind) || is_regular_file(kind) ? path + ".unfinished" : path;
        std::ofstream file(draft);
        file << start_of_trace << caveat_as_json(ending_of(parts)) << start_of_events;
        for (std::streamsize comma = 1; const auto& [rank, name] : parts)
            file << open_part(name).ignore(std::exchange(comma, 0)).rdbuf();
        file << end_of_trace;
        if (was_written(file, "trace", path, parameters::trace) && draft != path)
            std::filesystem::rename(draft, path);
    };
    const PartsFolder folder(parts_folder_for(trace_pattern()), start_time);
    const std::uint64_t start = folder.agree_on(events.trace_start());
    folder.contribute([&](std::ostream& part) { events.copy_events(start, part << cause << '\n'); },
                      merge);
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
    start_time = std::time(nullptr);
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
    early_end::stop();
}

void prepare_partial_reports() {
    if (parameters::report.get().wanted || parameters::trace.get().wanted) early_end::start();
}

void deliver_partial_reports(const char* cause) noexcept {
    const std::string_view text = cause ? cause : "";
    attempt([&] {
        if (parameters::report.get().wanted) write_partial_report(text);
    });
    attempt([&] {
        if (parameters::trace.get().wanted && watching::module())
            write_partial_trace(text, *watching::module());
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
