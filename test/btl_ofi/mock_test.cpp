// What btl_ofi chooses, and what it posts, on mocks of Slingshot, EFA, Omni-Path and InfiniBand.

#include <rdma/fi_errno.h>
#include <unistd.h>

#include "test/btl_ofi/mock_library.hpp"
#include "test/fabrics/mock_node.hpp"
#include "test/fabrics/mock_transfers.hpp"
#include "test/says.hpp"

namespace farside::btl::ofi::test {
namespace {

using namespace btl::test;
using Words = std::set<std::string>;

class MockFabrics : public testing::Test {
protected:
    MockFabrics() { library = {}; }

    static std::vector<Ref<Device>> discover(std::size_t local_rank = 0) {
        return load_component("ofi").discover(
            {.fabric_only = true, .ranks = 128000, .ranks_on_node = 128, .local_rank = local_rank});
    }
    static Ref<Device> device_on(const char* domain) {
        library.domains = {domain};
        return discover().at(0);
    }
    /// For put, get and atomics: None, Software or Hardware.
    static std::string rdma_on(const char* domain) {
        const Capabilities can = device_on(domain)->capabilities;
        const auto letter = [](Rdma kind) { return "NSH"[static_cast<int>(kind)]; };
        return {letter(can.put), letter(can.get), letter(can.atomics)};
    }
    static std::string take_posts() { return std::exchange(library.posts, {}); }

    farside::test::MockNode node;
};

TEST_F(MockFabrics, SlingshotRanksTakeTheAdapterOfTheirNumaNode) {
    for (int number = 0; number < 4; ++number) {
        node.add_slingshot(number, 3 - number);
        library.domains.push_back(concat("cxi/cxi", number));
    }
    for (int numa_node = 0; numa_node < 4; ++numa_node) {
        node.run_on(numa_node);
        EXPECT_EQ(names_of(discover(5)), concat("cxi/cxi", 3 - numa_node, " "));
    }
}

TEST_F(MockFabrics, EfaRanksTakeTurnsOnTheirSocket) {
    for (int number = 0; number < 4; ++number) {
        node.add_efa(concat("rdmap", number, "s0"), number / 2 * 2);
        library.domains.push_back(concat("efa/rdmap", number, "s0-rdm"));
    }
    node.run_on(2);
    EXPECT_EQ(names_of(discover(64)), "efa/rdmap2s0 ");
    EXPECT_EQ(names_of(discover(65)), "efa/rdmap3s0 ");
}

TEST_F(MockFabrics, SlingshotDoesEverythingInHardwareWithOurRegistrations) {
    EXPECT_EQ(rdma_on("cxi/cxi0"), "HHH");
    const Ref<Device> device = device_on("cxi/cxi0");
    EXPECT_EQ(device->capabilities.rdma_threshold, 256U);
    EXPECT_TRUE(device->capabilities.needs_local_region);
    EXPECT_EQ(device->capabilities.max_inline, 192U);
    EXPECT_FALSE(device->capabilities.gets_follow_atomics);

    MockTransfers transfers(*device);
    EXPECT_EQ(library.settings, (Words{"descriptors", "no key cache", "wait descriptor"}));
    transfers.put();
    transfers.get();
    transfers.add();
    EXPECT_EQ(take_posts(), "write read add ");
    EXPECT_EQ(library.bound_regions, 1) << "only the target's region";
    EXPECT_EQ(transfers.station->prepare_to_sleep(), Sleep::until_woken);
}

TEST_F(MockFabrics, CraysOldLibraryIsAskedForItsOwnVersion) {
    library.version = FI_VERSION(1, 15);
    const Station station(*device_on("cxi/cxi0"), 1);
    EXPECT_EQ(library.version_asked, FI_VERSION(1, 15));
    EXPECT_EQ(library.settings, Words{"descriptors"});
}

TEST_F(MockFabrics, EfaIsBelievedAboutWhatItEmulates) {
    const char* efa = "efa/efa_0-rdm";
    EXPECT_EQ(rdma_on(efa), "HHS");
    EXPECT_EQ(device_on(efa)->capabilities.rdma_threshold, 256U);
    EXPECT_TRUE(device_on(efa)->capabilities.needs_local_region) << "or efa keeps a cache";
    library.efa_writes = false;
    library.efa_is_early = true;
    EXPECT_EQ(rdma_on(efa), "SHS");
    library.version = FI_VERSION(1, 17);
    EXPECT_EQ(rdma_on(efa), "SSS");
    EXPECT_GT(device_on(efa)->capabilities.rdma_threshold, 60'000U);
}

TEST_F(MockFabrics, EfaSleepsOnItsDescriptorUnlessItMayHaveToRetry) {
    MockTransfers transfers(*device_on("efa/efa_0-rdm"));
    EXPECT_EQ(library.settings, Words{"wait descriptor"});
    EXPECT_EQ(transfers.station->prepare_to_sleep(), Sleep::until_woken);
    transfers.put();
    EXPECT_EQ(transfers.station->prepare_to_sleep(), Sleep::briefly);
}

TEST_F(MockFabrics, WithoutADescriptorAnIdleRankPollsSeldomAndAnOriginKeepsItsTargetAwake) {
    library.version = FI_VERSION(1, 22);
    library.efa_writes = false;
    MockTransfers transfers(*device_on("efa/efa_0-rdm"));
    const Station& station = transfers.station;
    EXPECT_EQ(station->prepare_to_sleep(), Sleep::briefly);
    usleep(260'000);
    EXPECT_EQ(station->prepare_to_sleep(), Sleep::until_woken);
    pollfd timer{.fd = station->wait_descriptor(), .events = POLLIN, .revents = 0};
    EXPECT_EQ(poll(&timer, 1, 10'000), 1);

    transfers.put();
    EXPECT_EQ(transfers.states(), "-");
    EXPECT_EQ(take_posts(), "write send ");
    EXPECT_EQ(station->prepare_to_sleep(), Sleep::briefly);
}

TEST_F(MockFabrics, OmniPathGetsItsOwnProviderAndVerbsOnlyByName) {
    node.add_omni_path("opap1s0", 0);
    library.domains = {"verbs/opap1s0", "psm2/hfi1_0", "opx/hfi1_0", "opx/hfi1_1"};
    EXPECT_EQ(names_of(discover()), "opx/hfi1_0 ");
    library.domains.resize(2);
    EXPECT_EQ(names_of(discover()), "psm2/hfi1_0 ");
    library.domains.resize(1);
    EXPECT_SAYS(discover(), "no usable device");
    const Setting named("btl_ofi_provider_include", "verbs");
    EXPECT_EQ(names_of(discover()), "verbs/opap1s0 ");
}

TEST_F(MockFabrics, OmniPathWithoutASecondContextFailsToOpenAndSaysWhy) {
    EXPECT_EQ(rdma_on("opx/hfi1_0"), "SSS");
    library.has_free_context = false;
    EXPECT_SAYS(Station(*device_on("opx/hfi1_0"), 1), "can't open opx/hfi1_0");
    EXPECT_SAYS(Station(*device_on("opx/hfi1_0"), 1), "no free hardware context");
}

TEST_F(MockFabrics, ABatchOnSlingshotRingsOneDoorbellAndAlwaysRingsIt) {
    MockTransfers transfers(*device_on("cxi/cxi0"));
    transfers.station->begin_batch();
    transfers.put(2);
    transfers.add();
    transfers.get();
    transfers.station->end_batch();
    EXPECT_EQ(take_posts(), "write+more write+more add+more read ");

    transfers.station->begin_batch();
    transfers.put(2);
    library.refusals = 3;
    transfers.states();
    EXPECT_EQ(take_posts(), "write+more ");
    EXPECT_NE(transfers.station->prepare_to_sleep(), Sleep::not_now);
    transfers.states();
    EXPECT_EQ(take_posts(), "write ");
    library.finish(6);
    EXPECT_EQ(transfers.states(), "CCCCCC");
    EXPECT_FALSE(transfers.station->busy());
}

TEST_F(MockFabrics, AHeldOperationFailsWithItsPeer) {
    MockTransfers transfers(*device_on("cxi/cxi0"));
    transfers.station->begin_batch();
    transfers.put();
    transfers.add();
    library.refusals = 100;
    library.finish(1, FI_EIO);
    EXPECT_EQ(transfers.states(), "FF");
    EXPECT_FALSE(transfers.station->busy());
}

TEST_F(MockFabrics, OneReadConfirmsABurstOnVerbs) {
    EXPECT_EQ(rdma_on("verbs/mlx5_0"), "HHS");
    MockTransfers transfers(*device_on("verbs/mlx5_0"));
    transfers.station->begin_batch();
    transfers.put(3);
    transfers.station->end_batch();
    EXPECT_EQ(take_posts(), "write write write read ");
    library.finish(3);
    EXPECT_EQ(transfers.states(), "LLL");
    library.finish(1);
    EXPECT_EQ(transfers.states(), "CCC");

    transfers.put(3);
    EXPECT_EQ(take_posts(), "write read write write ") << "without a batch, the first goes alone";
    library.finish(4);
    EXPECT_EQ(transfers.states(), "CCCCLL");
    EXPECT_EQ(take_posts(), "read ");
    library.finish(1, FI_EIO);
    EXPECT_EQ(transfers.states(), "CCCCFF");
    EXPECT_FALSE(transfers.station->busy());
}

TEST_F(MockFabrics, PutsWhoseReadFindsNoRoomWaitForItOrFailWithTheirPeer) {
    MockTransfers transfers(*device_on("verbs/mlx5_0"));
    transfers.station->begin_batch();
    transfers.put(2);
    library.refusals = 100;
    library.finish(1);
    EXPECT_EQ(transfers.states(), "L-");
    library.finish(1, FI_EIO);
    EXPECT_EQ(transfers.states(), "FF");
    EXPECT_EQ(take_posts(), "write write ");
    EXPECT_FALSE(transfers.station->busy());
}

}  // namespace
}  // namespace farside::btl::ofi::test
