// Brings each rank's figures to rank 0, and delivers their summary.

#include "openmpi/report.hpp"

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <numeric>

#include "opal/log.hpp"
#include "openmpi/communicator.hpp"
#include "openmpi/engine.hpp"
#include "openmpi/osc_parameters.hpp"
#include "openmpi/summary.hpp"

namespace farside::openmpi {
namespace {

/// A rank's statistics as they lie in memory, then three C strings for each route.
std::string encode_figures(int rank) {
    const osc::Statistics statistics = engine::statistics();
    std::string bytes(reinterpret_cast<const char*>(&statistics), sizeof statistics);
    for (const osc::Route& route : engine::routes()) {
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
    const ProgramCommunicator world(MPI_COMM_WORLD);
    const std::string mine = encode_figures(world.rank());
    const int my_size = static_cast<int>(mine.size());

    std::vector<int> sizes(world.rank() == 0 ? world.size() : 0);
    std::vector<int> offsets(sizes.size());
    bool gathered = farside_gather(MPI_COMM_WORLD, &my_size, sizes.data(), sizeof my_size);
    std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), 0);
    std::string all(std::accumulate(sizes.begin(), sizes.end(), std::size_t{0}), '\0');
    gathered = gathered && farside_gatherv(MPI_COMM_WORLD, mine.data(), my_size, all.data(),
                                           sizes.data(), offsets.data());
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
    try {
        const std::vector<RankFigures> figures = gather_figures();
        if (!figures.empty()) deliver(summarize(figures));
    } catch (const std::exception& error) {
        warn(error.what());
    }
    return MPI_SUCCESS;
}

}  // namespace

void schedule_report() {
    if (!parameters::report.get().wanted) return;
    engine::want_wait_times(true);

    // MPI_Finalize deletes MPI_COMM_SELF's attributes last to first, so this one comes after any
    // that the program sets, and before the barrier after which ranks close their connections.
    int key = MPI_KEYVAL_INVALID;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, report_at_finalize, &key, nullptr);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    PMPI_Comm_free_keyval(&key);
}

}  // namespace farside::openmpi
