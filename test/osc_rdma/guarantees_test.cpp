// What the engine promises on every transport.

#include <gtest/gtest.h>

#include <set>
#include <thread>

#include "test/btl/transport.hpp"
#include "test/mca/datatype/constructors.hpp"
#include "test/osc_rdma/network.hpp"
#include "test/osc_rdma/program.hpp"
#include "test/osc_rdma/words.hpp"

namespace farside::test {
namespace {

using osc::Flavor;
using osc::LockKind;

constexpr const char* usage =
    R"(Usage: engine-guarantees [GoogleTest flags] [--seeds=COUNT] [--first-seed=N]
                         [--device-memory] TRANSPORT...

Checks the one-sided engine on each transport, with threads for ranks. A TRANSPORT is written as
for btl-contract. Ranks that play one node use shared memory beside it; `sm` is that alone.
The model test runs COUNT random programs (default 40). With --device-memory, most of their
windows and buffers come from the CUDA driver.

Example: engine-guarantees --gtest_filter='*Model*' --seeds=100000 sm tcp chaos:rails=hardware
)";

std::vector<std::string> arguments;
std::uint64_t first_seed = 0;
std::uint64_t seeds = 40;
bool device_memory = false;

class Engine : public testing::TestWithParam<std::string> {
protected:
    [[nodiscard]] bool has_network() const { return transport_.name != "sm"; }

    void connect(JobConfig& job, bool shared_memory) {
        if (has_network() && transport_.devices.front()->capabilities.node_local) {
            std::fill(job.nodes.begin(), job.nodes.end(), 0);
            shared_memory = false;
        }
        job.transports = policy_of(has_network() ? &network_ : nullptr, shared_memory);
    }

    /// Runs `program` for each flavour, with rank 0, a neighbour of it, and two ranks elsewhere.
    void run(int ranks, const std::function<void(Rank&, Flavor)>& program, bool threads = false) {
        JobConfig job{.nodes = {0, 1, 0, 1}, .transports = {}, .thread_multiple = threads};
        job.nodes.resize(ranks);
        if (!has_network()) job.nodes.assign(ranks, 0);
        job.label = testing::UnitTest::GetInstance()->current_test_info()->name();
        connect(job, true);
        run_job(job, [&](Rank& rank) {
            for (const Flavor flavor : {Flavor::create, Flavor::allocate, Flavor::dynamic}) {
                SCOPED_TRACE(concat("rank ", rank.rank(), ", flavour ", static_cast<int>(flavor)));
                program(rank, flavor);
            }
        });
    }

private:
    btl::test::Transport transport_{GetParam()};
    btl::test::Settings settings_{transport_};
    Network network_{transport_.devices};
};

TEST_P(Engine, AgreesWithTheModel) {
    for (std::uint64_t seed = first_seed; seed < first_seed + seeds; ++seed) {
        model::Program program = model::generate(seed, has_network());
        program.uses_device = device_memory;
        connect(program.job, program.shared_memory);
        program.job.label =
            concat("engine-guarantees --gtest_filter='*Model*' --first-seed=", seed, " --seeds=1 ",
                   device_memory ? "--device-memory " : "", GetParam());
        const auto difference = model::run(program);
        ASSERT_FALSE(difference) << *difference << "\n  in " << program.job.label;
    }
}

/// Adds one by compare-and-swap.
void increment(Words& window, const osc::Target& target) {
    for (Word expected = 0, found = -1;; expected = found) {
        const Word desired = expected + 1;
        window->compare_and_swap(&desired, &expected, &found, target);
        window->flush(target.rank);
        if (found == expected) return;
    }
}

/// Everyone, the target included, adds to one word in every way while flipping its high bits.
void check_atomicity(Rank& rank, Flavor flavor, bool single_intrinsic) {
    constexpr int rounds = 30;
    constexpr std::size_t count = 5000;
    constexpr std::ptrdiff_t hot = 2500;
    Words window(rank, flavor, count, single_intrinsic);
    const std::vector<Word> ones(single_intrinsic ? 1 : count, 1);
    const auto backwards = test::hvector(ones.size(), 1, -8, *window.word);
    const Word flag = Word{1} << (40 + rank.rank());
    std::array<Word, rounds> tickets{};

    window->lock_all({});
    for (Word& ticket : tickets) {
        const std::ptrdiff_t first = single_intrinsic ? hot : 0;
        osc::Target reversed = window.at(0, first + std::ssize(ones) - 1);
        if (!single_intrinsic) reversed.type = backwards.get();
        window->accumulate(window.of(ones), window.at(0, first, ones.size()), Op::sum, nullptr);
        window->accumulate(window.of(flag), window.at(0, hot), Op::bxor, nullptr);
        window->fetch_and_op(ones.data(), &ticket, window.at(0, hot), Op::sum);
        window->accumulate(window.of(ones), reversed, Op::sum, nullptr);
        increment(window, window.at(0, hot));
    }
    window->unlock_all();

    std::set<Word> distinct;
    for (const auto& theirs : rank.gather(tickets)) {
        for (const Word ticket : theirs) distinct.insert(ticket % (Word{1} << 40U));
    }
    const Word turns = rounds * rank.size();
    EXPECT_EQ(std::ssize(distinct), turns);
    if (rank.rank() == 0) {
        const Word elsewhere = single_intrinsic ? 0 : 2 * turns;
        EXPECT_EQ(std::exchange(window.mine()[hot], elsewhere), 4 * turns);
        EXPECT_TRUE(window.all_equal(elsewhere));
    }
    window->close();
}

TEST_P(Engine, AccumulatesOfAllSizesOriginsAndOperationsAreAtomic) {
    run(4, [](Rank& rank, Flavor flavor) { check_atomicity(rank, flavor, false); });
}

TEST_P(Engine, SingleIntrinsicsAreAtomic) {
    run(4, [](Rank& rank, Flavor flavor) { check_atomicity(rank, flavor, true); });
}

TEST_P(Engine, WideElementsAreNeverTorn) {
    run(4, [](Rank& rank, Flavor flavor) {
        constexpr std::size_t elements = 300;
        Words window(rank, flavor, 4 * elements);
        const auto wide = Datatype::predefined(Element::complex_float128);
        std::vector<Word> found(4 * elements);
        window->lock_all({});
        for (int round = 0; round < 40; ++round) {
            const std::size_t count = round % 2 == 0 ? elements : 1;
            std::vector<Word> given(4 * count, 100 * rank.rank() + round);
            osc::Target target = window.at(0, 0, count);
            target.type = wide.get();
            window->get_accumulate({given.data(), count, wide.get()},
                                   {found.data(), count, wide.get()}, target,
                                   round % 3 == 0 ? Op::no_op : Op::replace, nullptr);
            window->flush_local(0);
            std::size_t word = 0;
            while (word < found.size() && found[word] == found[word / 4 * 4]) ++word;
            EXPECT_EQ(word, found.size());
        }
        window->unlock_all();
        window->close();
    });
}

TEST_P(Engine, AnAtomicReadSeesNoHalfOfAnAccumulate) {
    std::atomic<bool> over = false;
    run(3, [&](Rank& rank, Flavor flavor) {
        // 32-byte elements, of which every other lies across two cache lines.
        constexpr std::size_t elements = 64;
        Words window(rank, flavor, 2 + 4 * elements);
        const auto wide = Datatype::predefined(Element::complex_float128);
        osc::Target target = window.at(0, 2, elements);
        target.type = wide.get();
        std::vector<Word> words(4 * elements);
        const osc::Buffer buffer{words.data(), elements, wide.get()};
        const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
        int torn = 0;

        window->lock_all({});
        for (Word round = 1; rank.rank() == 0 && !over; ++round) {
            std::fill(words.begin(), words.end(), round);
            window->accumulate(buffer, target, Op::replace, nullptr);
            window->flush(0);
            over = std::chrono::steady_clock::now() > until;
        }
        while (!over) {
            window->get_accumulate({}, buffer, target, Op::no_op, nullptr);
            window->flush_local(0);
            for (std::size_t word = 0; word < words.size(); word += 4)
                torn += words[word] != words[word + 3] ? 1 : 0;
        }
        window->unlock_all();
        EXPECT_EQ(torn, 0);
        window->close();
        over = false;
    });
}

TEST_P(Engine, AccumulatesFromOneOriginKeepTheirOrder) {
    run(4, [](Rank& rank, Flavor flavor) {
        constexpr std::ptrdiff_t count = 10'000;
        constexpr int rounds = 12;
        Words window(rank, flavor, 4 * count);
        const osc::Target last = window.at(0, (rank.rank() + 1) * count - 1);
        const Word three = 3;
        std::vector<std::vector<Word>> values;
        std::vector<Word> fetched(rounds);
        window->fence({});
        for (int round = 0; round < rounds; ++round) {
            window->accumulate(window.of(values.emplace_back(count, round)),
                               window.at(0, rank.rank() * count, count), Op::replace, nullptr);
            window->accumulate(window.of(three), last, Op::prod, nullptr);
            window->fetch_and_op(&three, &fetched[round], last, Op::sum);
        }
        window->fence({});
        for (int round = 0; round < rounds; ++round) EXPECT_EQ(fetched[round], 3 * round);
        EXPECT_EQ(window.mine().back(), rank.rank() == 0 ? 3 * rounds : 0);
        window->close();
    });
}

/// Enough nodes for two levels of the tree that switches the window's mode.
TEST_P(Engine, LockAllAndExclusiveLocksExcludeEachOther) {
    constexpr int ranks = 8;
    JobConfig job{.nodes = {0, 1, 2, 3, 4, 5, 5, 0}, .transports = {}, .label = "mixed locks"};
    if (!has_network()) job.nodes.assign(ranks, 0);
    connect(job, true);
    std::atomic<int> sharers = 0;
    std::array<std::atomic<int>, ranks> owners{};
    run_job(job, [&](Rank& rank) {
        Words window(rank, Flavor::allocate, 1);
        for (int round = 0; round < 6; ++round) {
            if ((rank.rank() + round) % 3 == 0) {
                window->lock_all({});
                ++sharers;
                std::this_thread::yield();
                for (const std::atomic<int>& owner : owners) EXPECT_EQ(owner, 0);
                --sharers;
                window->unlock_all();
                continue;
            }
            const int target = rank.rank() % 2 * (round + 1);
            window->lock(LockKind::exclusive, target, {});
            EXPECT_EQ(++owners[target], 1);
            std::this_thread::yield();
            EXPECT_EQ(sharers, 0);
            --owners[target];
            window->unlock(target);
        }
        window->close();
    });
}

TEST_P(Engine, ThreadsShareAnEpoch) {
    constexpr int threads = 3;
    constexpr Word rounds = 40;
    constexpr std::ptrdiff_t share = 1500;
    const auto work = [](Rank& rank, Words& window, int thread) {
        const int peer = (rank.rank() + 1) % rank.size();
        const osc::Target target = window.at(peer, 1 + thread * share, share);
        const Word one = 1;
        for (Word round = 1; round <= rounds; ++round) {
            const std::vector<Word> given(share, round);
            std::vector<Word> found(share);
            window->put(window.of(given), target, nullptr);
            window->accumulate(window.of(one), window.at(0, 0), Op::sum, nullptr);
            round % 2 == 0 ? window->flush(peer) : window->flush_all();
            osc::Extras extras{.wants_request = true, .notify = {}};
            window->get(window.of(found), target, &extras);
            EXPECT_EQ(rank.wait(extras), Status::ok);
            EXPECT_TRUE(found == given);
        }
        window->flush_local_all();
    };
    const auto program = [&](Rank& rank, Flavor flavor) {
        Words window(rank, flavor, 1 + threads * share);
        window->lock_all({});
        std::vector<std::jthread> team;
        team.reserve(threads);
        for (int thread = 0; thread < threads; ++thread) {
            team.emplace_back(work, std::ref(rank), std::ref(window), thread);
        }
        team.clear();
        window->unlock_all();
        window->close();
        EXPECT_EQ(window.mine()[0], rank.rank() == 0 ? rounds * threads * rank.size() : 0);
    };
    run(3, program, true);
}

/// One rank takes its kind of lock a few times while the others take the opposite kind for as long
/// as it is at it. The job ends only if that rank isn't starved.
void check_lock_turns(Rank& rank, Flavor flavor, int loner, LockKind kind,
                      std::atomic<int>& turns) {
    Words window(rank, flavor, 2);
    if (rank.rank() != loner)
        kind = kind == LockKind::shared ? LockKind::exclusive : LockKind::shared;
    Word writes = 0;
    while (turns < 5) {
        window->lock(kind, 0, {});
        std::array<Word, 2> halves{};
        for (int half = 0; half < 2; ++half) {
            window->get(window.of(halves[half]), window.at(0, half), nullptr);
            window->flush(0);
            const Word next = halves[half] + 1;
            if (kind == LockKind::exclusive)
                window->put(window.of(next), window.at(0, half), nullptr);
            window->flush(0);
            std::this_thread::yield();  // so that holders overlap, even on one core
        }
        window->unlock(0);
        EXPECT_EQ(halves[0], halves[1]);
        if (kind == LockKind::exclusive) ++writes;
        if (rank.rank() == loner) ++turns;
    }
    Word total = 0;
    for (const Word theirs : rank.gather(writes)) total += theirs;
    EXPECT_TRUE(window.all_equal(rank.rank() == 0 ? total : 0));
    window->close();
    turns = 0;
}

TEST_P(Engine, LocksExcludeAndStarveNobody) {
    std::atomic<int> turns = 0;
    run(4, [&](Rank& rank, Flavor flavor) {
        for (int loner = 0; loner < 3; ++loner) {
            check_lock_turns(rank, flavor, loner, LockKind::exclusive, turns);
            check_lock_turns(rank, flavor, loner, LockKind::shared, turns);
        }
    });
}

TEST_P(Engine, AnEpochEndsWhileItsTargetComputes) {
    std::atomic<bool> over = false;
    run(2, [&](Rank& rank, Flavor flavor) {
        const std::vector<Word> sevens(20'000, 7);
        Words window(rank, flavor, sevens.size());
        if (rank.rank() == 0) {
            window->lock(LockKind::exclusive, 1, {});
            window->put(window.of(sevens), window.at(1, 0, sevens.size()), nullptr);
            window->flush(1);
            window->accumulate(window.of(sevens), window.at(1, 0, sevens.size()), Op::sum, nullptr);
            window->unlock(1);
            over = true;
            over.notify_one();
        } else {
            over.wait(false);
            over = false;
            EXPECT_TRUE(window.all_equal(14));
        }
        window->close();
    });
}

/// Returns from reductions late, serving peers meanwhile, as a host may.
class Laggard final : public Communicator {
public:
    Laggard(Rank& rank, const std::atomic<bool>& may_return)
        : rank_(rank), may_return_(may_return) {}

    [[nodiscard]] int rank() const override { return rank_.rank(); }
    [[nodiscard]] int size() const override { return rank_.size(); }
    void allgather(const void* mine, void* all, std::size_t size) override {
        rank_.allgather(mine, all, size);
    }
    void allreduce_max(std::span<std::uint64_t> values) override {
        rank_.allreduce_max(values);
        rank_.poll_until([&] { return rank_.rank() != 0 || may_return_; });
    }

private:
    Rank& rank_;
    const std::atomic<bool>& may_return_;
};

TEST_P(Engine, AWindowServesPeersBeforeItsCreationHasReturned) {
    std::atomic<bool> served = false;
    run(3, [&](Rank& rank, Flavor flavor) {
        Words earlier(rank, flavor, 1);  // after which a creation has only one reduction
        std::vector<Word> held(4000, 7);
        Laggard laggard(rank, served);
        const auto window = rank.module().create_window(
            laggard, {.base = held.data(), .size = 8 * held.size(), .single_intrinsic = true});
        const auto sparse = test::hvector(2000, 1, 16, *earlier.word);
        for (int round = 0; round < 2; ++round) {
            if (rank.rank() == 2) {
                std::vector<Word> found(2000);
                for (const LockKind kind : {LockKind::shared, LockKind::exclusive}) {
                    std::ranges::fill(found, 0);
                    window->lock(kind, 0, {});
                    window->get(earlier.of(found), {0, 0, 1, sparse.get()}, nullptr);
                    window->unlock(0);
                    EXPECT_TRUE(found == std::vector<Word>(2000, 7));
                }
                served = round == 0;
            }
            rank.barrier();
        }
        window->close();
        earlier->close();
    });
}

TEST_P(Engine, ANotificationFollowsItsDataWithNoFurtherCall) {
    std::atomic<Word> seen = 0;
    run(2, [&](Rank& rank, Flavor flavor) {
        Words window(rank, flavor, 30'000);
        window->set_notify_count(1);
        window->lock_all({});
        std::uint64_t sent = 0;
        for (const std::size_t count : {1, 0, 600, 30'000}) {
            const std::vector<Word> given(count, static_cast<Word>(++sent));
            const Word before = seen;
            rank.barrier();
            if (rank.rank() == 0) {
                osc::Extras extras{.notify = 0};
                window->put(window.of(given), window.at(1, 0, count), &extras);
                seen.wait(before);
            } else {
                window->wait_notify(0, sent);
                EXPECT_TRUE(std::equal(given.begin(), given.end(), window.mine().begin()));
                ++seen;
                seen.notify_one();
            }
            window->flush_all();
        }
        window->unlock_all();
        window->close();
    });
}

TEST_P(Engine, AFloodTakesNoMoreMemoryForBeingLonger) {
    run(2, [](Rank& rank, Flavor flavor) {
        constexpr int most_rounds = 400'000;
        Words window(rank, flavor, 2 + most_rounds);
        const Word one = 1;
        std::vector<Word> sinks(most_rounds);
        const auto peak_of_flood = [&](int rounds) {
            std::int64_t peak = 0;
            window->lock_all({});
            for (int round = 0; round < rounds && rank.rank() == 0; ++round) {
                window->accumulate(window.of(one), window.at(1, 0), Op::sum, nullptr);
                window->put(window.of(one), window.at(1, 2 + round), nullptr);
                window->get(window.of(sinks[round]), window.at(1, 1), nullptr);
                if (round % 1000 == 0) peak = std::max(peak, heap_in_use());
            }
            window->unlock_all();
            rank.barrier();
            return peak;
        };
        // Pools may still grow by 6 MB, if the target falls behind only in the long flood.
        // 8 bytes kept for each operation would be 9.1 MB.
        const std::int64_t short_flood = peak_of_flood(20'000);
        EXPECT_LT(peak_of_flood(most_rounds) - short_flood, 8'000'000);
        EXPECT_EQ(window.mine()[0], rank.rank() == 1 ? 20'000 + most_rounds : 0);
        window->close();
    });
}

INSTANTIATE_TEST_SUITE_P(On, Engine, testing::ValuesIn(arguments));

}  // namespace
}  // namespace farside::test

int main(int argc, char** argv) try {
    using namespace farside::test;
    for (const std::string argument : std::span(argv, argc).subspan(1)) {
        const auto value = [&] { return std::stoull(argument.substr(argument.find('=') + 1)); };
        if (argument.starts_with("--seeds=")) seeds = value();
        if (argument.starts_with("--first-seed=")) first_seed = value();
        if (argument == "--device-memory") device_memory = true;
        if (!argument.starts_with('-')) arguments.push_back(argument);
    }
    if (arguments.empty()) {
        (void)std::fputs(usage, stderr);
        return 2;
    }
    testing::InitGoogleTest(&argc, argv);
    const int result = RUN_ALL_TESTS();
    const std::string leaked = farside::live_objects();
    if (!leaked.empty()) farside::fail(farside::Status::no_memory, "leaked ", leaked);
    return result;
} catch (const std::exception& error) {
    (void)std::fprintf(stderr, "engine-guarantees: %s\n", error.what());
    return 1;
}
