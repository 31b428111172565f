// What a window costs as the job grows, counted and not timed. Ranks are threads of this process,
// each on a node of its own unless a row says otherwise. Fails if a cost grows faster than
// docs/scale.md says it may.

#include <sys/resource.h>
#include <sys/stat.h>

#include <bit>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <span>

#include "test/btl/chaos.hpp"
#include "test/osc_rdma/words.hpp"

namespace farside::test {
namespace {

using Clock = std::chrono::steady_clock;

/// Per rank.
struct Cost {
    double collectives = 0;
    double gathered_bytes = 0;
    double messages = 0;
    double connections = 0;
    double heap = 0;
    double shared = 0;  ///< bytes of shared memory
    double seconds = 0;
};

struct Figures {
    int ranks = 0;
    Cost first_window;
    Cost first_window_on_full_nodes;
    Cost later_window;
    Cost first_fence;
    Cost later_fence;
    Cost shift_fence;
    Cost halo_fence;
    Cost idle_epoch;
    Cost one_put_epoch;
};

constexpr int ranks_on_full_node = 16;

/// In all of the process's segments, each counted once however often it is mapped.
double shared_memory_in_use() {
    std::map<ino_t, blkcnt_t> blocks;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        struct stat file {};
        if (stat(entry.path().c_str(), &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 0)
            blocks[file.st_ino] = file.st_blocks;
    }
    double bytes = 0;
    for (const auto& [file, count] : blocks) bytes += 512.0 * static_cast<double>(count);
    return bytes;
}

void measure(Rank& rank, const btl::chaos::Component& network, Figures& figures, bool full_nodes) {
    // Only rank 0 reads the totals, while the others stand still.
    const auto totals = [&] {
        rank.barrier();
        Cost cost;
        if (rank.rank() == 0) {
            cost = {static_cast<double>(rank.collectives),
                    static_cast<double>(rank.gathered_bytes),
                    static_cast<double>(network.counts().messages),
                    static_cast<double>(network.counts().connections),
                    static_cast<double>(heap_in_use()),
                    shared_memory_in_use(),
                    std::chrono::duration<double>(Clock::now().time_since_epoch()).count()};
        }
        rank.barrier();
        return cost;
    };
    Cost before = totals();
    const auto record = [&](Cost& cost) {
        const Cost after = totals();
        if (rank.rank() != 0) return;
        cost = {after.collectives - before.collectives,
                after.gathered_bytes - before.gathered_bytes,
                (after.messages - before.messages) / rank.size(),
                (after.connections - before.connections) / rank.size(),
                (after.heap - before.heap) / rank.size(),
                (after.shared - before.shared) / rank.size(),
                after.seconds - before.seconds};
        before = after;
    };

    std::array<Word, 3> words{};
    const auto word = Datatype::predefined(Element::int64);
    const osc::WindowConfig config{.base = words.data(), .size = 2 * sizeof(Word)};
    const Ref<osc::Window> first = rank.create_window(config);
    if (full_nodes) return record(figures.first_window_on_full_nodes);
    record(figures.first_window);
    const Ref<osc::Window> window = rank.create_window(config);
    record(figures.later_window);

    const auto put_at = [&](int distance) {
        const int target = (rank.rank() + rank.size() + distance) % rank.size();
        window->put({&words[2], 1, word.get()}, {target, distance < 0 ? 1 : 0, 1, word.get()},
                    nullptr);
    };

    window->lock_all({});
    window->flush_all();
    window->unlock_all();
    record(figures.idle_epoch);

    window->lock_all({});
    put_at(3);
    window->flush_all();
    window->unlock_all();
    record(figures.one_put_epoch);

    window->fence({});
    record(figures.first_fence);
    window->fence({});
    record(figures.later_fence);
    put_at(1);
    window->fence({});
    record(figures.shift_fence);
    put_at(1);
    put_at(-1);
    window->fence({});
    record(figures.halo_fence);
}

void measure(Figures& figures, bool full_nodes) {
    btl::chaos::Component network({.calm = true});
    JobConfig job{.nodes = {},
                  .transports = policy_of(&network, full_nodes),
                  .parameters = {{"osc_farside_progress_thread", "false"},
                                 {"osc_farside_peer_timeout", "0"},
                                 {"osc_farside_connect_timeout", "600"}},
                  .sleepy = true,
                  .label = concat("scale ", figures.ranks),
                  .time_limit = std::chrono::minutes(20)};
    for (int rank = 0; rank < figures.ranks; ++rank)
        job.nodes.push_back(full_nodes ? rank / ranks_on_full_node : rank);
    run_job(job, [&](Rank& rank) { measure(rank, network, figures, full_nodes); });
}

Figures measure(int ranks) {
    Figures figures;
    figures.ranks = ranks;
    for (const bool full_nodes : {false, true}) measure(figures, full_nodes);
    return figures;
}

void print(const std::vector<Figures>& runs) {
    const auto row = [&](const char* title, Cost Figures::*step, double Cost::*measure) {
        std::printf("| %s |", title);
        for (const Figures& run : runs) std::printf(" %.0f |", run.*step.*measure);
        std::printf("\n");
    };
    std::printf("| Per rank |");
    for (const Figures& run : runs) std::printf(" %d ranks |", run.ranks);
    std::printf("\n|---|");
    for (std::size_t left = runs.size(); left != 0; --left) std::printf("--:|");
    std::printf("\n");
    row("First window: collectives", &Figures::first_window, &Cost::collectives);
    row("First window: bytes given to allgathers", &Figures::first_window, &Cost::gathered_bytes);
    row("First window: connections", &Figures::first_window, &Cost::connections);
    row("First window: bytes kept", &Figures::first_window, &Cost::heap);
    row("The same, with 16 ranks a node", &Figures::first_window_on_full_nodes, &Cost::heap);
    row("And its share of the node's shared memory", &Figures::first_window_on_full_nodes,
        &Cost::shared);
    row("Later window: collectives", &Figures::later_window, &Cost::collectives);
    row("Later window: bytes given to allgathers", &Figures::later_window, &Cost::gathered_bytes);
    row("Later window: bytes kept", &Figures::later_window, &Cost::heap);
    row("Empty passive epoch: messages", &Figures::idle_epoch, &Cost::messages);
    row("Empty passive epoch: connections", &Figures::idle_epoch, &Cost::connections);
    row("Passive epoch with one put: messages", &Figures::one_put_epoch, &Cost::messages);
    row("Passive epoch with one put: connections", &Figures::one_put_epoch, &Cost::connections);
    row("First fence: connections", &Figures::first_fence, &Cost::connections);
    row("First fence: bytes kept", &Figures::first_fence, &Cost::heap);
    row("Later fence: collectives", &Figures::later_fence, &Cost::collectives);
    row("Later fence: messages", &Figures::later_fence, &Cost::messages);
    row("With a put to the next rank: messages", &Figures::shift_fence, &Cost::messages);
    row("With puts to both neighbours: messages", &Figures::halo_fence, &Cost::messages);
}

/// Prints the bytes that each further peer adds, and returns whether all costs are within bounds.
bool judge(const Figures& small, const Figures& large) {
    const auto slope = [&](Cost Figures::*step) {
        return ((large.*step).heap - (small.*step).heap) / (large.ranks - small.ranks);
    };
    const double per_window = slope(&Figures::later_window);
    const double once_on_full_nodes = slope(&Figures::first_window_on_full_nodes) - per_window;
    std::printf(
        "From %d to %d ranks, a peer adds %.1f bytes to each window, and once %.1f bytes, or %.1f "
        "with 16 ranks a node.\n",
        small.ranks, large.ranks, per_window, slope(&Figures::first_window) - per_window,
        once_on_full_nodes);
    // The allocator's own caches blur the figures a little. A small table of processes isn't
    // shared. The proof of the network takes another collective for each second that it lasts.
    return per_window < 8.5 && (small.ranks < 256 || once_on_full_nodes < 16) &&
           large.first_window.collectives <=
               small.first_window.collectives + large.first_window.seconds &&
           large.later_window.collectives == small.later_window.collectives &&
           large.first_window.connections <= 2 && large.idle_epoch.messages == 0 &&
           large.idle_epoch.connections == 0 &&
           large.one_put_epoch.messages == small.one_put_epoch.messages &&
           large.later_fence.collectives == 0 &&
           large.shift_fence.messages <= large.later_fence.messages + 1 &&
           large.halo_fence.messages <= large.later_fence.messages + 4 &&
           large.later_fence.messages <= std::bit_width(large.ranks - 1U);
}

}  // namespace
}  // namespace farside::test

int main(int argc, char** argv) try {
    using namespace farside::test;
    std::vector<int> sizes;
    for (const char* argument : std::span(argv, argc).subspan(1))
        sizes.push_back(std::atoi(argument));
    if (sizes.size() < 2 || sizes.front() < 4 ||
        std::adjacent_find(sizes.begin(), sizes.end(), std::greater_equal()) != sizes.end()) {
        (void)std::fputs("Usage: bench-scale RANKS RANKS...   (ascending, from 4 up)\n", stderr);
        return 2;
    }
    rlimit descriptors{};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;  // each rank has a doorbell
    setrlimit(RLIMIT_NOFILE, &descriptors);
    measure(4);  // loads the engine, which is no window's cost
    std::vector<Figures> runs;
    runs.reserve(sizes.size());
    for (const int ranks : sizes) runs.push_back(measure(ranks));
    print(runs);
    std::printf("\n");
    bool within_bounds = true;
    for (std::size_t run = 1; run < runs.size(); ++run)
        within_bounds &= judge(runs[run - 1], runs[run]);
    if (!within_bounds) farside::fail(farside::Status::unsupported, "a cost grows too fast");
    return 0;
} catch (const std::exception& error) {
    (void)std::fprintf(stderr, "bench-scale: %s\n", error.what());
    return 1;
}
