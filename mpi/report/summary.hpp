#pragma once

// A job's one-sided activity, summed up and put into words. A set of ranks is text: "0-3,8".

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mca/codec.hpp"
#include "mca/statistics.hpp"

namespace farside::mpi {

/// An osc::TransportUse whose size doesn't grow with the job's, as long as peers come in runs.
struct RankRoute {
    std::string transport;
    std::string peers;
    std::string peers_and_self;
    FARSIDE_FIELDS(transport, peers, peers_and_self)
};

RankRoute compact_route(int rank, const osc::TransportUse& route);

struct RankFigures {
    osc::Statistics statistics;
    std::vector<RankRoute> routes;
};

struct Summary {
    /// Each rank in `from` reaches each other rank in `to` over `transport`.
    struct Link {
        std::string transport;
        std::string from;
        std::string to;
    };

    int ranks = 0;
    bool is_spawned = false;
    std::vector<Link> links;
    osc::Statistics total;
    std::uint64_t longest_wait_nanoseconds = 0;  ///< of any one rank
    int longest_waiter = 0;

    // For a job that has not finished.
    std::optional<std::string> ended_by;  ///< "SIGTERM"
    std::vector<int> missing_ranks;
};

/// `figures` is in rank order.
Summary summarize(std::span<const RankFigures> figures);

/// A line that says so if the summary is partial, or else empty.
std::string caveat_of(const Summary& summary);
/// The same as members of a JSON object, each after a comma.
std::string caveat_as_json(const Summary& summary);
std::string as_table(const Summary& summary);
/// `more` is further members, each after a comma.
std::string as_json(const Summary& summary, std::string_view more = {});

}  // namespace farside::mpi
