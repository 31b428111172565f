// What btl_uct chooses, and what it posts, on mocks of mlx5 and Omni-Path adapters.

#include "mca/port/device_order.hpp"
#include "mca/selection.hpp"
#include "test/btl_uct/mock_library.hpp"
#include "test/fabrics/mock_node.hpp"
#include "test/fabrics/mock_transfers.hpp"
#include "test/says.hpp"

namespace farside::btl::uct::test {
namespace {

using namespace btl::test;

class MockAdapters : public testing::Test {
protected:
    MockAdapters() { library = {}; }

    void add_mlx5(const std::string& name, int numa_node = 0) {
        node.add_infiniband(name, numa_node);
        library.adapters[name] = {"dc_mlx5", "rc_verbs", "rc_mlx5", "ud_verbs", "ud_mlx5"};
    }
    static std::vector<Ref<Device>> discover(std::size_t ranks) {
        return load_component("uct").discover({.ranks = ranks});
    }
    Ref<Device> dc_device() {
        add_mlx5("mlx5_0");
        return discover(128000).at(0);
    }
    static std::string take_posts() { return std::exchange(library.posts, {}); }

    farside::test::MockNode node;
};

TEST_F(MockAdapters, ALargeJobGetsDcAndASmallOneRc) {
    add_mlx5("mlx5_0");
    EXPECT_EQ(names_of(discover(0)), "rc_mlx5/mlx5_0:1 ");
    EXPECT_EQ(names_of(discover(256)), "rc_mlx5/mlx5_0:1 ");
    EXPECT_EQ(names_of(discover(257)), "dc_mlx5/mlx5_0:1 ");
    library.dc_reports_failures = false;
    EXPECT_EQ(names_of(discover(257)), "rc_mlx5/mlx5_0:1 ");
    library.dc_reports_failures = true;
    const Setting named("btl_uct_transports", "dc_mlx5");
    EXPECT_EQ(names_of(discover(2)), "dc_mlx5/mlx5_0:1 ");
}

TEST_F(MockAdapters, AnAdapterWithoutDcIsNoSecondRailInALargeJob) {
    node.add_infiniband("mlx4_0", 0, 56);
    library.adapters["mlx4_0"] = {"rc_verbs", "ud_verbs"};
    EXPECT_EQ(names_of(discover(128000)), "rc_verbs/mlx4_0:1 ");
    add_mlx5("mlx5_0");
    EXPECT_EQ(names_of(discover(16)), "rc_mlx5/mlx5_0:1 rc_verbs/mlx4_0:1 ");
    EXPECT_EQ(names_of(discover(128000)), "dc_mlx5/mlx5_0:1 ");
    EXPECT_EQ(discover(16).at(1)->capabilities.speed, 56'000U);
}

TEST_F(MockAdapters, RanksSpreadOverTheNearestAndRoceComesLast) {
    node.add_roce("mlx5_0", 2);
    library.adapters["mlx5_0"] = {"rc_mlx5"};
    add_mlx5("mlx5_1", 0);
    add_mlx5("mlx5_2", 2);
    add_mlx5("mlx5_3", 2);
    node.run_on(2);
    const std::vector<Ref<Device>> devices = discover(4);
    EXPECT_EQ(names_of(devices),
              "rc_mlx5/mlx5_2:1 rc_mlx5/mlx5_3:1 rc_mlx5/mlx5_1:1 rc_mlx5/mlx5_0:1 ");

    // What the port makes of that, with hwloc's distances for this node.
    std::vector<unsigned> tiers;
    const auto distance = [](std::string_view name) { return name == "mlx5_1" ? 2U : 0U; };
    for (const RankedDevice& ranked : rank_devices(devices, distance)) tiers.push_back(ranked.tier);
    EXPECT_EQ(order_for_rank(tiers, 0), (std::vector<std::size_t>{0, 1, 2, 3}));
    EXPECT_EQ(order_for_rank(tiers, 1), (std::vector<std::size_t>{1, 0, 2, 3}));
}

TEST_F(MockAdapters, UcxsVariablesAreFollowedUnlessOursAreSet) {
    add_mlx5("mlx5_0");
    add_mlx5("mlx5_1");
    const TemporaryVariable devices("UCX_NET_DEVICES", "mlx5_1:1");
    EXPECT_EQ(names_of(discover(1000)), "dc_mlx5/mlx5_1:1 ");
    for (const auto& [list, chosen] : {std::pair{"^dc", "rc_mlx5"}, {"rc_v,sm", "rc_verbs"}}) {
        const TemporaryVariable transports("UCX_TLS", list);
        EXPECT_EQ(names_of(discover(1000)), concat(chosen, "/mlx5_1:1 "));
    }
    const TemporaryVariable transports("UCX_TLS", "tcp");
    EXPECT_SAYS(discover(1000), "UCX_TLS leaves it out");
    const Setting our_transports("btl_uct_transports", "dc_mlx5");
    const Setting our_devices("btl_uct_devices", "mlx5_0");
    EXPECT_EQ(names_of(discover(1000)), "dc_mlx5/mlx5_0:1 ");
}

TEST_F(MockAdapters, OmniPathsVerbsAreUsedOnlyByName) {
    node.add_omni_path("opap1s0", 0);
    library.adapters["opap1s0"] = {"rc_verbs", "ud_verbs"};
    EXPECT_SAYS(discover(4), "on Omni-Path the kernel emulates verbs");
    const Setting named("btl_uct_devices", "opap1s0:1");
    EXPECT_EQ(names_of(discover(4)), "rc_verbs/opap1s0:1 ");
}

TEST_F(MockAdapters, VerbsLeavesAJobThatOutgrowsItsQueuePairsToDc) {
    const std::vector<std::string> installed = mca::installed_components("btl");
    if (std::ranges::count(installed, "verbs") == 0) GTEST_SKIP() << "btl_verbs isn't built";
    const auto declines = [](const char* list, std::size_t ranks) {
        const mca::Candidate verbs = mca::transport_policy(list).networks.at(0);
        return message_of([&] { verbs.load().discover({.ranks = ranks}); }).find("dc_mlx5") !=
               std::string::npos;
    };
    add_mlx5("mlx5_0");
    EXPECT_FALSE(declines("", 1024));
    EXPECT_TRUE(declines("", 1025));
    EXPECT_FALSE(declines("verbs,uct", 1025));
    EXPECT_FALSE(declines("^uct", 1025));
    library.adapters["mlx5_0"] = {"rc_mlx5"};
    EXPECT_FALSE(declines("", 1025));
}

TEST_F(MockAdapters, DcCarriesAMessageWithoutAHandshakeAndLeavesOrderingToUcx) {
    const Ref<Device> device = dc_device();
    library.opened.clear();
    const Station origin(*device, 1);
    Station target(*device, 2);
    EXPECT_EQ(library.opened, "dc_mlx5 dc_mlx5 ");
    for (const char* left_alone : {"RELAXED_ORDERING", "GID_INDEX", "_SL=", "TRAFFIC_CLASS"})
        EXPECT_PRED_FORMAT2(testing::IsNotSubstring, left_alone, library.settings);

    ASSERT_EQ(origin.send(origin->connect(target->address()), pattern(8, 1)), Posted::done);
    repeat_until(
        "the message", [&] { return !target.inbox.empty(); },
        [&] { return target->progress() > 0; });
    EXPECT_EQ(target.inbox[0].payload, pattern(8, 1));
}

TEST_F(MockAdapters, OneReadConfirmsABurst) {
    MockTransfers transfers(*dc_device());
    transfers.station->begin_batch();
    transfers.put(3);
    transfers.station->end_batch();
    EXPECT_EQ(take_posts(), "write write write fence read ");
    EXPECT_EQ(transfers.states(), "LLL");
    library.finish();
    EXPECT_EQ(transfers.states(), "CCC");

    transfers.put(3);
    EXPECT_EQ(take_posts(), "write fence read write write ")
        << "without a batch, the first goes alone";
    library.finish();
    EXPECT_EQ(transfers.states(), "CCCCLL");
    EXPECT_EQ(take_posts(), "fence read ");
    library.finish(UCS_ERR_ENDPOINT_TIMEOUT);
    EXPECT_EQ(transfers.states(), "CCCCFF");
    EXPECT_FALSE(transfers.station->busy());
}

TEST_F(MockAdapters, PutsWhoseReadFindsNoRoomWaitForItOrFailWithTheirPeer) {
    MockTransfers transfers(*dc_device());
    transfers.get();
    library.refusals = 100;
    transfers.put(2);
    EXPECT_EQ(transfers.states(), "-LL");
    library.finish(UCS_ERR_ENDPOINT_TIMEOUT);
    EXPECT_EQ(transfers.states(), "FFF");
    EXPECT_FALSE(transfers.station->busy());
}

TEST_F(MockAdapters, AGetIsFencedBehindAnAtomicAndOnlyThen) {
    const Ref<Device> device = dc_device();
    EXPECT_TRUE(device->capabilities.gets_follow_atomics);
    MockTransfers transfers(*device);
    transfers.get();
    transfers.add();
    transfers.get();
    transfers.get();
    EXPECT_EQ(take_posts(), "read add fence read read ");
}

TEST_F(MockAdapters, WithoutFencesAGetMustWaitForTheAtomicBeforeIt) {
    add_mlx5("mlx5_0");
    EXPECT_TRUE(discover(2).at(0)->capabilities.gets_follow_atomics);
    const Setting plain("btl_uct_transports", "rc_verbs");
    EXPECT_FALSE(discover(2).at(0)->capabilities.gets_follow_atomics);
}

}  // namespace
}  // namespace farside::btl::uct::test
