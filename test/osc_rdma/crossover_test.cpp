#include "osc_rdma/remote/crossover.hpp"

#include <gtest/gtest.h>

namespace farside::osc {
namespace {

using namespace std::chrono_literals;

struct Outcome {
    int by_rdma = 0;
    int timed = 0;
};

Outcome put_often(Crossover& crossover, std::size_t size, bool in_burst,
                  std::chrono::nanoseconds message_time, std::chrono::nanoseconds rdma_time) {
    Outcome outcome;
    for (int put = 0; put < 100'000; ++put) {
        const auto [rdma, timed] = crossover.choose(true, size, in_burst, false);
        if (timed) crossover.record(true, size, rdma, rdma ? rdma_time : message_time);
        outcome.by_rdma += rdma ? 1 : 0;
        outcome.timed += timed ? 1 : 0;
    }
    return outcome;
}

TEST(Crossover, FollowsTheQuickerWayAndSeldomTimes) {
    for (const std::size_t size : {1025, 2048, 2049, 131'072}) {
        ASSERT_TRUE(Crossover::covers(size));
        Crossover crossover;
        const Outcome first = put_often(crossover, size, false, 3us, 2us);
        EXPECT_GT(first.by_rdma, 99'000);
        EXPECT_LT(first.timed, 500);
        EXPECT_FALSE(crossover.choose(false, size, false, false).rdma) << "gets are timed apart";
        EXPECT_LT(put_often(crossover, size, false, 2us, 3us).by_rdma, 3000);
    }
    EXPECT_FALSE(Crossover::covers(1024) || Crossover::covers(131'073));
}

TEST(Crossover, ShortMessagesOverlapInABurst) {
    Crossover crossover;
    EXPECT_LT(put_often(crossover, 4096, true, 3us, 2us).by_rdma, 1000);
    EXPECT_GT(put_often(crossover, 65'536, true, 3us, 2us).by_rdma, 99'000);
}

}  // namespace
}  // namespace farside::osc
