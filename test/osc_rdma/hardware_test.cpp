// What the engine does with an adapter that needs nothing of the target's CPU.

#include <numeric>
#include <thread>

#include "test/mca/datatype/constructors.hpp"
#include "test/osc_rdma/errors.hpp"

namespace farside::test {
namespace {

using Hardware = Errors;

/// Runs `program` at rank 0, on a new window, while rank 1 makes no progress at all.
void with_stopped_target(bool single_intrinsic, const std::function<void(Words&)>& program) {
    chaos::Component network({.calm = true, .devices = {chaos::hardware_rdma}});
    std::atomic<int> stage = 0;
    const JobConfig job{
        .nodes = {0, 1},
        .transports = policy_of(&network, true),
        // Without a timeout there are no pings among the messages.
        .parameters = {{"osc_farside_progress_thread", "false"}, {"osc_farside_peer_timeout", "0"}},
        .time_limit = std::chrono::seconds(20)};
    run_job(job, [&](Rank& rank) {
        Words window(rank, Flavor::create, count, single_intrinsic);
        // A window's first exclusive lock tells every node.
        window->lock(LockKind::exclusive, rank.rank(), {});
        window->unlock(rank.rank());
        rank.barrier();
        if (rank.rank() == 1) ++stage;
        while (stage <= rank.rank()) std::this_thread::yield();
        if (rank.rank() == 0) {
            const std::uint64_t messages = network.counts().messages;
            program(window);
            EXPECT_EQ(network.counts().messages, messages);
            ++stage;
        }
        window->close();
    });
}

TEST_F(Hardware, LocksBurstsAndLongBlocksNeedNoTarget) {
    with_stopped_target(false, [](Words& window) {
        constexpr std::size_t block = 500;
        std::vector<Word> given(3 * block);
        std::iota(given.begin(), given.end(), 1);
        window->lock(LockKind::exclusive, 1, {});
        for (std::ptrdiff_t at = 0; at < std::ssize(given); ++at)
            window->put(window.of(given[at]), window.at(1, at), nullptr);
        window->unlock(1);

        std::vector<Word> found(2 * block);
        const auto blocks = test::hvector(2, block, 2 * block * sizeof(Word), *window.word);
        osc::Target target = window.at(1, 0);
        target.type = blocks.get();
        window->lock(LockKind::shared, 1, {});
        window->get(window.of(found), target, nullptr);
        window->unlock(1);
        given.erase(given.begin() + block, given.begin() + 2 * block);
        EXPECT_EQ(found, given);
    });
}

TEST_F(Hardware, SingleIntrinsicsOverlapAndKeepEachWordsOrder) {
    with_stopped_target(true, [](Words& window) {
        const Word one = 1;
        std::vector<Word> tickets(20, -1);
        window->lock(LockKind::shared, 1, {});
        window->fetch_and_op(&one, tickets.data(), window.at(1, 0), Op::sum);
        window->flush(1);
        for (std::ptrdiff_t at = 1; at < 10; ++at)
            window->fetch_and_op(&one, &tickets[at], window.at(1, at), Op::sum);
        EXPECT_EQ(tickets[1], -1) << "no call has waited";
        for (std::ptrdiff_t at = 10; at < 20; ++at)
            window->fetch_and_op(&one, &tickets[at], window.at(1, 0), Op::sum);
        window->unlock(1);
        for (std::ptrdiff_t at = 0; at < 20; ++at)
            EXPECT_EQ(tickets[at], std::max<Word>(at - 9, 0));
    });
}

TEST_F(Hardware, ALocalFlushDoesNotWaitForTheTarget) {
    chaos::Component real({.calm = true, .devices = {chaos::hardware_rdma}});
    Network network(real);
    const JobConfig job{.nodes = {0, 1},
                        .transports = policy_of(&network, true),
                        .parameters = {{"osc_farside_peer_timeout", "1"}}};
    run_job(job, [&](Rank& rank) {
        Words window(rank, Flavor::create, 1);
        const auto put = [&] { window->put(window.of(Word{1}), window.at(1, 0), nullptr); };
        window->lock_all({});
        if (rank.rank() == 0) put(), window->flush(1);
        rank.barrier();
        if (rank.rank() == 1) real.cut_off(Network::my_name);
        rank.barrier();
        if (rank.rank() == 0) {
            EXPECT_STATUS(ok, put(), window->flush_local(1));
            EXPECT_STATUS(peer_failed, window->flush(1));
        }
        rank.barrier();
    });
}

/// The target, its neighbour, and three ranks whose adapters try first.
TEST_F(Hardware, AdaptersAndProcessorsShareOneLock) {
    chaos::Component network({.devices = {chaos::hardware_rdma}});
    std::atomic<int> owners = 0;
    std::atomic<int> sharers = 0;
    run_job({.nodes = {0, 0, 1, 1, 2}, .transports = policy_of(&network, true)}, [&](Rank& rank) {
        Words window(rank, Flavor::allocate, 1);
        for (int round = 0; round < 300; ++round) {
            const bool exclusive = (round + rank.rank()) % 3 != 0;
            window->lock(exclusive ? LockKind::exclusive : LockKind::shared, 0, {});
            ++(exclusive ? owners : sharers);
            std::this_thread::yield();
            EXPECT_EQ(owners, exclusive ? 1 : 0);
            EXPECT_TRUE(!exclusive || sharers == 0);
            --(exclusive ? owners : sharers);
            window->unlock(0);
            if (round % 8 == 0) rank.barrier();  // so that the lock is often free
        }
        window->close();
    });
}

TEST_F(Hardware, ReadersPassAWriterThatARemoteReaderKeepsOut) {
    chaos::Component network({.calm = true, .devices = {chaos::hardware_rdma}});
    std::atomic<bool> may_leave = false;
    const JobConfig job{.nodes = {0, 1, 2},
                        .transports = policy_of(&network, true),
                        .time_limit = std::chrono::seconds(20)};
    run_job(job, [&](Rank& rank) {
        Words window(rank, Flavor::allocate, 1);
        if (rank.rank() == 1) window->lock(LockKind::shared, 0, {});
        rank.barrier();
        if (rank.rank() == 0) {
            window->lock(LockKind::exclusive, 0, {});
            EXPECT_TRUE(may_leave);
        } else if (rank.rank() == 1) {
            rank.poll_until([&] { return may_leave.load(); });
        } else {
            std::this_thread::sleep_for(std::chrono::milliseconds(50));
            for (int round = 0; round < 50; ++round)
                window->lock(LockKind::shared, 0, {}), window->unlock(0);
            may_leave = true;
        }
        if (rank.rank() != 2) window->unlock(0);
        window->close();
    });
}

}  // namespace
}  // namespace farside::test
