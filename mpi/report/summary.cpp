#include "mpi/report/summary.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <utility>

#include "opal/words.hpp"

namespace farside::mpi {
namespace {

/// A table has room for this many; JSON has them all.
constexpr std::size_t max_links_in_table = 12;

/// Merges the routes of ranks that all reach each other, and of ranks that reach the same peers.
std::vector<Summary::Link> links_of(std::span<const RankFigures> figures) {
    using Origins = std::map<std::pair<std::string, std::string>, std::vector<int>>;
    const auto for_each_route = [&](auto visit) {
        for (int rank = 0; rank < std::ssize(figures); ++rank) {
            for (const RankRoute& route : figures[rank].routes) {
                if (!route.peers.empty()) visit(rank, route);
            }
        }
    };

    Origins cliques;
    for_each_route([&](int rank, const RankRoute& route) {
        cliques[{route.transport, route.peers_and_self}].push_back(rank);
    });
    std::erase_if(cliques, [](const auto& one) { return as_runs(one.second) != one.first.second; });

    Origins origins;
    std::vector<Origins::const_iterator> by_first_origin;
    for_each_route([&](int rank, const RankRoute& route) {
        const bool mutual = cliques.contains({route.transport, route.peers_and_self});
        const auto [entry, is_new] =
            origins.try_emplace({route.transport, mutual ? route.peers_and_self : route.peers});
        entry->second.push_back(rank);
        if (is_new) by_first_origin.emplace_back(entry);
    });

    std::vector<Summary::Link> links;
    links.reserve(by_first_origin.size());
    for (const auto& entry : by_first_origin) {
        links.push_back({entry->first.first, as_runs(entry->second), entry->first.second});
    }
    return links;
}

/// Calls `visit(kind, path, traffic)` for each kind and path that saw an operation.
template <class Visitor>
void for_each_traffic(const osc::Statistics& statistics, Visitor visit) {
    for (std::size_t kind = 0; kind < osc::kind_names.size(); ++kind) {
        for (std::size_t path = 0; path < osc::path_names.size(); ++path) {
            const osc::Traffic& traffic = statistics.traffic[kind][path];
            if (traffic.operations > 0)
                visit(osc::kind_names[kind], osc::path_names[path], traffic);
        }
    }
}

std::string table_row(std::string_view kind, std::string_view path, std::string_view operations,
                      std::string_view bytes) {
    const auto gap = [](std::string_view text, std::size_t width) {
        return std::string(text.size() < width ? width - text.size() : 1, ' ');
    };
    return concat("\n", kind, gap(kind, 18), path, gap(path, 15), gap(operations, 14), operations,
                  gap(bytes, 18), bytes);
}

void add_json_item(std::string& items, const std::string& item) {
    items += concat(items.empty() ? "" : ",", "\n    {", item, "}");
}

std::string json_array(const std::string& items) {
    return concat("[", items, items.empty() ? "]" : "\n  ]");
}

}  // namespace

RankRoute compact_route(int rank, const osc::TransportUse& route) {
    std::vector<int> with_self = route.world_ranks;
    with_self.push_back(rank);
    return {route.transport, as_runs(route.world_ranks), as_runs(std::move(with_self))};
}

Summary summarize(std::span<const RankFigures> figures) {
    Summary summary;
    summary.ranks = static_cast<int>(figures.size());
    summary.links = links_of(figures);
    for (int rank = 0; rank < summary.ranks; ++rank) {
        const osc::Statistics& one = figures[rank].statistics;
        for (std::size_t kind = 0; kind < osc::kind_names.size(); ++kind) {
            for (std::size_t path = 0; path < osc::path_names.size(); ++path) {
                summary.total.traffic[kind][path].operations += one.traffic[kind][path].operations;
                summary.total.traffic[kind][path].bytes += one.traffic[kind][path].bytes;
            }
        }
        summary.total.errors += one.errors;
        summary.total.wait_nanoseconds += one.wait_nanoseconds;
        if (one.wait_nanoseconds > summary.longest_wait_nanoseconds) {
            summary.longest_wait_nanoseconds = one.wait_nanoseconds;
            summary.longest_waiter = rank;
        }
    }
    return summary;
}

std::string caveat_of(const Summary& summary) {
    if (!summary.ended_by) return {};
    return concat("partial: as far as the job had come at ", *summary.ended_by,
                  summary.missing_ranks.empty()
                      ? ""
                      : ", and without " + ranks_in_words(summary.missing_ranks));
}

std::string caveat_as_json(const Summary& summary) {
    if (!summary.ended_by) return {};
    return concat(",\n  \"partial\": true,\n  \"ended_by\": ", json_text(*summary.ended_by),
                  ",\n  \"missing_ranks\": ", json_text(as_runs(summary.missing_ranks)));
}

std::string as_table(const Summary& summary) {
    std::string table = concat(
        "one-sided traffic of ", summary.ranks, summary.is_spawned ? " spawned" : "",
        summary.ranks == 1 ? " rank" : " ranks", summary.ended_by ? "\n" : "", caveat_of(summary));

    const std::size_t shown = std::min(summary.links.size(), max_links_in_table);
    for (const Summary::Link& link : std::span(summary.links).first(shown)) {
        table +=
            concat("\n", link.transport, ": ",
                   link.from == link.to ? "among " : concat("from ", link.from, " to "), link.to);
    }
    if (shown < summary.links.size()) {
        table += concat("\nand ", summary.links.size() - shown,
                        " more routes; set osc_farside_report to a file name for all");
    }

    std::string rows;
    for_each_traffic(summary.total, [&](auto kind, auto path, const osc::Traffic& traffic) {
        rows += table_row(kind, path, concat(traffic.operations), concat(traffic.bytes));
    });
    table +=
        rows.empty() ? "\nno operations" : table_row("kind", "path", "operations", "bytes") + rows;

    return concat(table, "\nwaiting: ", as_seconds(summary.total.wait_nanoseconds),
                  " s in all, at most ", as_seconds(summary.longest_wait_nanoseconds), " s (rank ",
                  summary.longest_waiter, ")\nerrors: ", summary.total.errors);
}

std::string as_json(const Summary& summary, std::string_view more) {
    std::string routes;
    for (const Summary::Link& link : summary.links) {
        add_json_item(routes, concat("\"transport\": ", json_text(link.transport), ", \"from\": ",
                                     json_text(link.from), ", \"to\": ", json_text(link.to)));
    }
    std::string rows;
    for_each_traffic(summary.total, [&](auto kind, auto path, const osc::Traffic& traffic) {
        add_json_item(
            rows, concat("\"kind\": ", json_text(kind), ", \"path\": ", json_text(path),
                         ", \"operations\": ", traffic.operations, ", \"bytes\": ", traffic.bytes));
    });

    std::string json = concat("{\n  \"ranks\": ", summary.ranks, caveat_as_json(summary));
    const auto add_field = [&](std::string_view name, const auto& value) {
        json += concat(",\n  ", json_text(name), ": ", value);
    };
    if (summary.is_spawned) add_field("spawned", "true");
    add_field("routes", json_array(routes));
    add_field("traffic", json_array(rows));
    add_field("wait_seconds", as_seconds(summary.total.wait_nanoseconds));
    add_field("longest_wait_seconds", as_seconds(summary.longest_wait_nanoseconds));
    add_field("longest_wait_rank", summary.longest_waiter);
    add_field("errors", summary.total.errors);
    return concat(json, more, "\n}\n");
}

}  // namespace farside::mpi
