#include "osc_rdma/route/protocol_table.hpp"

#include <gtest/gtest.h>

namespace farside::osc {
namespace {

using namespace std::chrono_literals;
using enum Direction;
using enum Situation;

constexpr btl::Capabilities offer(btl::Rdma rdma, std::size_t threshold, bool node_local = false) {
    return {.max_message = 8192,
            .put = rdma,
            .get = rdma,
            .rdma_threshold = threshold,
            .node_local = node_local,
            .threshold_varies = node_local};
}

TEST(Protocols, HardwareNeedsNoTargetInAPassiveEpoch) {
    const ProtocolTable table(offer(btl::Rdma::hardware, 512), true);
    for (const Direction direction : {put, get}) {
        EXPECT_TRUE(table.prefers_rdma(direction, passive, 1, 0));
        EXPECT_TRUE(table.prefers_rdma(direction, flushing_locally, 1, 0));
        for (const Situation with_messages : {active, behind_messages}) {
            EXPECT_FALSE(table.prefers_rdma(direction, with_messages, 511, 0));
            EXPECT_TRUE(table.prefers_rdma(direction, with_messages, 512, 0));
        }
    }
}

TEST(Protocols, SoftwareCopiesAnEpochsFirstDataToSaveATrip) {
    const ProtocolTable table(offer(btl::Rdma::software, 32'768), true);
    EXPECT_FALSE(table.prefers_rdma(put, passive, 32'767, 1 << 20));
    EXPECT_TRUE(table.prefers_rdma(put, passive, 32'768, 0));
    EXPECT_FALSE(table.prefers_rdma(put, active, 65'536, 0));
    EXPECT_TRUE(table.prefers_rdma(put, active, 65'536, 200'000));
    EXPECT_TRUE(table.prefers_rdma(get, active, 65'536, 0));
}

TEST(Protocols, WithoutRdmaAllIsMessages) {
    for (ProtocolTable table : {ProtocolTable(offer(btl::Rdma::none, 1, true), true),
                                ProtocolTable(offer(btl::Rdma::hardware, 1, true), false)}) {
        EXPECT_FALSE(table.prefers_rdma(put, passive, 1 << 30, 0));
        for (int count = 0; count < 100; ++count) EXPECT_FALSE(table.begin_trial(put, 4096));
    }
}

struct Outcome {
    int by_rdma = 0;
    int timed = 0;
};

Outcome put_often(ProtocolTable& table, std::size_t size, std::chrono::nanoseconds message_time,
                  std::chrono::nanoseconds rdma_time) {
    Outcome outcome;
    for (int count = 0; count < 100'000; ++count) {
        std::optional<ProtocolTable::Trial> trial = table.begin_trial(put, size);
        outcome.by_rdma +=
            (trial ? trial->by_rdma : table.prefers_rdma(put, passive, size, 0)) ? 1 : 0;
        if (!trial) continue;
        ++outcome.timed;
        trial->bytes = size;
        table.end_trial(*trial, trial->by_rdma ? rdma_time : message_time);
    }
    return outcome;
}

TEST(Protocols, WithinANodeTheQuickerWayIsFollowedAndSeldomTimed) {
    for (const std::size_t size : {1025, 2048, 2049, 131'072}) {
        ProtocolTable table(offer(btl::Rdma::software, 1 << 20, true), true);
        const Outcome first = put_often(table, size, 3us, 2us);
        EXPECT_GT(first.by_rdma, 99'000);
        EXPECT_LT(first.timed, 500);
        EXPECT_FALSE(table.prefers_rdma(get, passive, size, 0)) << "gets are timed apart";
        EXPECT_LT(put_often(table, size, 2us, 3us).by_rdma, 3000);
        for (const std::size_t untimed : {1024, 131'073})
            EXPECT_EQ(put_often(table, untimed, 3us, 2us).timed, 0);
    }
}

}  // namespace
}  // namespace farside::osc
