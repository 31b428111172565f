// Brings each rank's figures to rank 0, and delivers their summary.

#include "mpi/report/report.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <numeric>

#include "mpi/errors.hpp"
#include "mpi/parameters.hpp"
#include "mpi/report/summary.hpp"
#include "mpi/runtime.hpp"
#include "opal/log.hpp"

namespace farside::mpi {
namespace {

/// A rank's statistics as they lie in memory, then three C strings for each route.
std::string encode_figures(int rank) {
    const osc::Statistics statistics = runtime::statistics();
    std::string bytes(reinterpret_cast<const char*>(&statistics), sizeof statistics);
    for (const osc::TransportUse& route : runtime::routes()) {
        const RankRoute compact = compact_route(rank, route);
        for (const std::string& text : {compact.transport, compact.peers, compact.peers_and_self}) {
            bytes.append(text.c_str(), text.size() + 1);
        }
    }
    return bytes;
}

RankFigures decode_figures(std::string_view bytes) {
    RankFigures figures;
    std::memcpy(&figures.statistics, bytes.data(), sizeof figures.statistics);
    bytes.remove_prefix(sizeof figures.statistics);
    const auto take_text = [&] {
        std::string text(bytes.data());
        bytes.remove_prefix(text.size() + 1);
        return text;
    };
    while (!bytes.empty()) figures.routes.push_back({take_text(), take_text(), take_text()});
    return figures;
}

/// Collective. Empty on all ranks but 0.
std::vector<RankFigures> gather_figures() {
    int ranks = 0;
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const std::string mine = encode_figures(world_rank());
    const int my_size = static_cast<int>(mine.size());

    std::vector<int> sizes(world_rank() == 0 ? ranks : 0);
    std::vector<int> offsets(sizes.size());
    bool gathered = PMPI_Gather(&my_size, 1, MPI_INT, sizes.data(), 1, MPI_INT, 0,
                                MPI_COMM_WORLD) == MPI_SUCCESS;
    std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), 0);
    std::string all(std::accumulate(sizes.begin(), sizes.end(), std::size_t{0}), '\0');
    gathered = gathered && PMPI_Gatherv(mine.data(), my_size, MPI_BYTE, all.data(), sizes.data(),
                                        offsets.data(), MPI_BYTE, 0, MPI_COMM_WORLD) == MPI_SUCCESS;
    if (!gathered) fail(Status::transport_failed, "there is no report: gathering it failed");

    std::vector<RankFigures> figures;
    figures.reserve(sizes.size());
    for (std::size_t rank = 0; rank < sizes.size(); ++rank) {
        figures.push_back(decode_figures(std::string_view(all).substr(offsets[rank], sizes[rank])));
    }
    return figures;
}

/// Returns 0 or an `errno` value.
int write_file(const std::string& path, const std::string& text) {
    std::FILE* file = std::fopen(path.c_str(), "we");
    if (!file) return errno;
    const int write_error = std::fputs(text.c_str(), file) < 0 ? errno : 0;
    const int close_error = std::fclose(file) != 0 ? errno : 0;
    return write_error != 0 ? write_error : close_error;
}

void deliver(const Summary& summary) {
    if (const std::string destination = parameters::report.get().file; !destination.empty()) {
        const int error = write_file(destination, as_json(summary));
        if (error == 0) return;
        warn(concat("cannot write the report to \"", destination,
                    "\" (osc_farside_report): ", errno_text(error), ".\nHere it is as a table."));
    }
    warn(as_table(summary));
}

int report_at_finalize(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*state*/) {
    attempt([] {
        const std::vector<RankFigures> figures = gather_figures();
        if (!figures.empty()) deliver(summarize(figures));
    });
    return MPI_SUCCESS;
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

/// MPI_Finalize first deletes MPI_COMM_SELF's attributes, last to first.
void call_at_finalize(MPI_Comm_delete_attr_function* call) {
    int key = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call, &key, nullptr);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    PMPI_Comm_free_keyval(&key);
}

void schedule_reports() {
    world_rank();
    if (parameters::check_leaks.get() && std::atexit(report_leaks) != 0) throw std::bad_alloc();
    if (!parameters::report.get().wanted) return;
    runtime::want_wait_times(true);

    call_at_finalize(report_at_finalize);
}

}  // namespace farside::mpi
