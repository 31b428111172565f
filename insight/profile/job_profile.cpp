#include "insight/profile/job_profile.hpp"

#include <algorithm>
#include <cmath>

#include "opal/words.hpp"

namespace farside::insight {
namespace {

using Row = std::vector<Table::Cell>;
using Time = Table::Time;

/// Fewer operations than this are worth no advice.
constexpr std::uint64_t many_operations = 1000;
constexpr std::size_t most_advice = 3;

constexpr std::string_view style = R"(<style>
body { font: 14px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 1100px; margin: 24px auto; padding: 0 16px }
h1 { font-size: 22px } h2 { font-size: 16px; margin: 28px 0 6px } h2::first-letter { text-transform: uppercase }
div, pre { overflow-x: auto } table { border-collapse: collapse }
th, td { text-align: left; padding: 3px 18px 3px 0; border-bottom: 1px solid #e3e3e3 }
th, p { color: #555 } .n { text-align: right; font-variant-numeric: tabular-nums }
svg text { font-size: 12px; fill: #555 }
</style>
)";

/// `row(key, value)` for each entry of `map`, by falling time.
std::vector<Row> by_time(const auto& map, auto row) {
    std::vector<decltype(&*map.begin())> entries;
    entries.reserve(map.size());
    for (const auto& entry : map) entries.push_back(&entry);
    std::ranges::stable_sort(entries, std::greater(),
                             [](auto entry) { return entry->second.time; });
    std::vector<Row> rows;
    rows.reserve(entries.size());
    for (const auto* entry : entries) rows.push_back(row(entry->first, entry->second));
    return rows;
}

/// To one decimal place.
std::string percentage(Nanoseconds part, Nanoseconds whole) {
    const auto tenths =
        whole == 0 ? 0
                   : std::llround(1000 * static_cast<double>(part) / static_cast<double>(whole));
    return concat(tenths / 10, ".", tenths % 10);
}

}  // namespace

void JobProfile::add(int rank, const Profile& profile) {
    run_ += profile.run;
    for (const auto& [window, use] : profile.windows) {
        for (auto [line, usage] : use.statements) {
            lines_[{window, line}] += usage;
            in_calls_ += usage.time;
            if (line.call >= osc::Call::fence) usage.calls = 0;
            windows_[window] += usage;
        }
        for (const auto& [wait, time] : use.waits)
            causes_[std::string(name_of(wait.cause, wait.where.call))].time += time;
        operations_on_heap_[window] += use.operations_on_heap;
        blame_.add(rank, window, use);
    }
    for (const auto& [target, usage] : profile.targets) {
        targets_[target] += usage;
        heat_.add(rank, target, usage.bytes);
    }
}

Table JobProfile::delays() const {
    return {"delays",
            "who kept whom waiting",
            {"seconds", "cause", "window", "waiting", "waited_in", "for_rank", "caused_in"},
            by_time(blame_.charges(), [](const Blame::Charge& charge, const Blame::Loss& loss) {
                return Row{Time{loss.time},
                           std::string(name_of(charge.cause, charge.waited_in.call)),
                           charge.window.short_form(),
                           ranks_in_words(loss.ranks),
                           charge.waited_in.in_words(),
                           static_cast<std::uint64_t>(charge.culprit),
                           charge.caused_in.in_words()};
            })};
}

std::vector<Table> JobProfile::tables() const {
    return {delays(),
            {"waits",
             "waits by cause",
             {"seconds", "cause"},
             by_time(causes_,
                     [](const std::string& cause, const Usage& usage) {
                         return Row{Time{usage.time}, cause};
                     })},
            {"windows",
             "time by window",
             {"seconds", "wait_seconds", "operations", "bytes", "window"},
             by_time(windows_,
                     [](const osc::WindowLabel& window, const Usage& usage) {
                         return Row{Time{usage.time}, Time{usage.waited}, usage.calls, usage.bytes,
                                    window.short_form()};
                     })},
            {"sites",
             "time by call site",
             {"seconds", "wait_seconds", "calls", "bytes", "call", "place", "window"},
             by_time(lines_,
                     [](const auto& where, const Usage& usage) {
                         return Row{Time{usage.time},
                                    Time{usage.waited},
                                    usage.calls,
                                    usage.bytes,
                                    name_of(where.second.call),
                                    where.second.place,
                                    where.first.short_form()};
                     })},
            {"targets",
             "time by target",
             {"seconds", "operations", "bytes", "rank"},
             by_time(targets_, [](int rank, const Usage& usage) {
                 return Row{Time{usage.time}, usage.calls, usage.bytes,
                            static_cast<std::uint64_t>(rank)};
             })}};
}

std::vector<std::string> JobProfile::advice() const {
    std::vector<std::pair<Nanoseconds, std::string>> all;
    for (const auto& [window, operations] : operations_on_heap_) {
        if (operations < many_operations) continue;
        all.emplace_back(
            windows_.at(window).time,
            concat(
                operations, " operations on ", window.in_words(), " went to a neighbour's own ",
                "heap. Take its memory from MPI_Win_allocate, or from MPI_Alloc_mem with the info ",
                "key farside_shared or \"--mca mpool_farside_enable true\", and they become loads "
                "and stores."));
    }
    for (const auto& [where, usage] : lines_) {
        // A flush that waits for nothing is nearly free.
        if (usage.lone_writes < std::max(many_operations, usage.calls / 2) ||
            usage.waited < usage.time / 4)
            continue;
        all.emplace_back(
            usage.time,
            concat(where.second.in_words(), " waited for a single small put or accumulate ",
                   usage.lone_writes, " times, on ", where.first.in_words(),
                   ". Issue many, and flush ", "once; or let MPIX_Put_notify tell the target."));
    }
    std::ranges::sort(all, std::greater());
    std::vector<std::string> texts;
    for (auto& [time, text] : std::span(all).first(std::min(all.size(), most_advice)))
        texts.push_back(std::move(text));
    return texts;
}

std::string JobProfile::share_of_run() const {
    return concat("one-sided calls: ", percentage(in_calls_, run_), "% of the run (",
                  as_seconds(in_calls_), " s of ", as_seconds(run_), " s, summed over the ranks)");
}

std::string JobProfile::as_table() const {
    std::string text = "\n" + share_of_run();
    for (const Table& table : tables()) text += table.as_text();
    for (const std::string& line : advice()) text += "\nadvice: " + line;
    return text;
}

std::string JobProfile::as_json() const {
    std::string json = concat(",\n  \"run_seconds\": ", as_seconds(run_),
                              ",\n  \"one_sided_seconds\": ", as_seconds(in_calls_),
                              ",\n  \"one_sided_percent\": ", percentage(in_calls_, run_));
    for (const Table& table : tables()) json += table.as_json();
    std::string lines;
    for (const std::string& line : advice()) lines += (lines.empty() ? "" : ", ") + json_text(line);
    return concat(json, ",\n  \"advice\": [", lines, "]");
}

std::string JobProfile::as_page(std::string_view overview, std::string_view caveat) const {
    const std::string title =
        concat("Farside: one-sided traffic of ", ranks_, ranks_ == 1 ? " rank" : " ranks");
    std::string html = concat("<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n",
                              "<meta name=viewport content=\"width=device-width\">\n<title>", title,
                              "</title>\n", style, "<h1>", title, "</h1>\n",
                              caveat.empty() ? "" : concat("<h2>", html_text(caveat), "</h2>\n"),
                              "<p>Time in ", share_of_run(), ". So are the times below.</p>\n");
    std::string items;
    for (const std::string& line : advice()) items += "<li>" + html_text(line) + "\n";
    if (!items.empty()) html += "<h2>advice</h2>\n<ul>\n" + items + "</ul>\n";
    html += heat_.as_html();
    for (const Table& table : tables()) html += table.as_html();
    return concat(html, "<h2>routes and paths</h2>\n<pre>", html_text(overview),
                  "</pre>\n</html>\n");
}

}  // namespace farside::insight
