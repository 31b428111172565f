// Which ports btl_verbs picks, among adapters that this program plays: its functions stand before
// libibverbs' own. The figures are those that mlx5's ibv_devinfo prints, and those that Linux's
// hfi1, qib and efa drivers set.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>

#include "mca/port/device_order.hpp"
#include "opal/log.hpp"
#include "test/btl/setting.hpp"

namespace {

struct Adapter {
    ibv_device device{};
    ibv_device_attr limits{};
    ibv_pci_atomic_caps pcie_atomics{};
    ibv_port_attr port{};
    std::vector<ibv_gid_entry> gids{{}};
    unsigned distance = 0;
};

std::deque<Adapter> adapters;

Adapter& adapter_of(const ibv_device* device) {
    return *std::ranges::find(adapters, device, [](const Adapter& each) { return &each.device; });
}

}  // namespace

#undef ibv_query_port
#pragma GCC visibility push(default)
extern "C" {
ibv_device** ibv_get_device_list(int* count) {
    static std::vector<ibv_device*> list;
    list.clear();
    for (Adapter& adapter : adapters) list.push_back(&adapter.device);
    *count = static_cast<int>(list.size());
    list.push_back(nullptr);
    return list.data();
}
void ibv_free_device_list(ibv_device** /*list*/) {}
const char* ibv_get_device_name(ibv_device* device) { return device->name; }

ibv_context* ibv_open_device(ibv_device* device) {
    auto* extended = new verbs_context{};
    extended->sz = sizeof *extended;
    extended->query_device_ex = [](ibv_context* of, auto* /*input*/, auto* answer, std::size_t) {
        answer->pci_atomic_caps = adapter_of(of->device).pcie_atomics;
        return 0;
    };
    ibv_context* context = &extended->context;
    context->abi_compat = __VERBS_ABI_IS_EXTENDED;
    context->device = device;
    context->async_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return context;
}
int ibv_close_device(ibv_context* context) {
    close(context->async_fd);
    delete verbs_get_ctx(context);
    return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* limits) {
    *limits = adapter_of(context->device).limits;
    return 0;
}
int ibv_query_port(ibv_context* context, std::uint8_t /*port*/, _compat_ibv_port_attr* state) {
    *reinterpret_cast<ibv_port_attr*>(state) = adapter_of(context->device).port;
    return 0;
}
// NOLINTNEXTLINE(readability-identifier-naming)
int _ibv_query_gid_ex(ibv_context* context, std::uint32_t /*port*/, std::uint32_t index,
                      ibv_gid_entry* entry, std::uint32_t /*flags*/, std::size_t /*size*/) {
    const std::vector<ibv_gid_entry>& gids = adapter_of(context->device).gids;
    if (index >= gids.size()) return ENODATA;
    *entry = gids[index];
    entry->gid_index = index;
    return 0;
}
int ibv_query_pkey(ibv_context* /*context*/, std::uint8_t /*port*/, int /*index*/, __be16* key) {
    *key = 0xFFFF;
    return 0;
}
}
#pragma GCC visibility pop

namespace farside::btl::test {
namespace {

using Names = std::vector<std::string>;

// As ibv_port_attr::active_speed has them, for each of four lanes.
constexpr std::uint8_t qdr = 4;
constexpr std::uint8_t edr = 32;
constexpr std::uint8_t hdr = 64;

Adapter& add(const std::string& name, std::uint32_t vendor, std::uint32_t part,
             std::uint8_t speed) {
    Adapter& adapter = adapters.emplace_back();
    name.copy(adapter.device.name, sizeof adapter.device.name - 1);
    adapter.device.transport_type = IBV_TRANSPORT_IB;
    adapter.limits.vendor_id = vendor;
    adapter.limits.vendor_part_id = part;
    adapter.limits.phys_port_cnt = 1;
    adapter.port.state = IBV_PORT_ACTIVE;
    adapter.port.link_layer = IBV_LINK_LAYER_INFINIBAND;
    adapter.port.active_width = 2;
    adapter.port.active_speed = speed;
    adapter.port.active_mtu = IBV_MTU_4096;
    adapter.port.max_msg_sz = 1U << 30U;
    adapter.port.gid_tbl_len = 8;
    adapter.port.pkey_tbl_len = 1;
    return adapter;
}

Adapter& add_mlx5(const std::string& name, std::uint8_t speed, unsigned distance = 0) {
    Adapter& adapter = add(name, 0x02C9, 4121, speed);
    adapter.limits.max_qp = 131072;
    adapter.limits.max_qp_rd_atom = 16;
    adapter.limits.max_srq = 8388608;
    adapter.limits.atomic_cap = IBV_ATOMIC_HCA;
    adapter.distance = distance;
    return adapter;
}

/// With the usual table: versions 1 and 2 of a link-local address, and then of an IPv4 one.
Adapter& add_roce(const std::string& name, std::uint8_t speed, unsigned distance = 0) {
    Adapter& adapter = add_mlx5(name, speed, distance);
    adapter.port.link_layer = IBV_LINK_LAYER_ETHERNET;
    adapter.gids.resize(4);
    for (std::size_t index = 0; index < adapter.gids.size(); ++index) {
        ibv_gid_entry& entry = adapter.gids[index];
        entry.gid_type = index % 2 == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
        entry.gid = index < 2
                        ? ibv_gid{.raw = {0xFE, 0x80}}
                        : ibv_gid{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF, 192, 0, 2, 1}};
    }
    return adapter;
}

/// Both hfi1 and qib pass every test of what an adapter can do.
void add_software(const std::string& name, std::uint32_t part, std::uint8_t speed) {
    Adapter& adapter = add(name, 0x1175, part, speed);
    adapter.limits.max_qp = 32768;
    adapter.limits.max_qp_rd_atom = 16;
    adapter.limits.max_srq = 1024;
    adapter.limits.atomic_cap = IBV_ATOMIC_GLOB;
}

void add_efa(const std::string& name) {
    add(name, 0x1D0F, 0xEFA1, edr).device.transport_type = IBV_TRANSPORT_UNSPECIFIED;
}

class Selection : public testing::Test {
protected:
    void SetUp() override {
        adapters.clear();
        for (const char* name :
             {"UCX_NET_DEVICES", "UCX_IB_GID_INDEX", "UCX_IB_SL", "UCX_IB_TRAFFIC_CLASS"})
            unsetenv(name);
    }

    /// The ports, in the order in which that rank of a node prefers them.
    static Names picked(std::size_t local_rank = 0) {
        const auto distance_of = [](std::string_view name) {
            return std::ranges::find(adapters, name,
                                     [](const Adapter& each) { return each.device.name; })
                ->distance;
        };
        const std::vector<RankedDevice> ranked =
            rank_devices(load_component("verbs").discover({}), distance_of);
        std::vector<unsigned> tiers(ranked.size());
        std::ranges::transform(ranked, tiers.begin(), &RankedDevice::tier);
        Names names;
        for (const std::size_t index : order_for_rank(tiers, local_rank))
            names.push_back(ranked[index].device->name);
        return names;
    }

    /// What discovery explains, and what it throws.
    static std::string said(const Query& query = {}) {
        std::string refusal;
        set_verbosity(Topic::btl, 1);
        testing::internal::CaptureStderr();
        try {
            load_component("verbs").discover(query);
        } catch (const Error& error) {
            refusal = error.what();
        }
        set_verbosity(Topic::btl, 0);
        return testing::internal::GetCapturedStderr() + refusal;
    }
};

#define EXPECT_SAYS(text, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, text)

TEST_F(Selection, LinkLayerComesBeforeSpeedAndSpeedBeforeDistance) {
    add_roce("mlx5_0", hdr, 0);
    add_mlx5("mlx5_1", edr, 0);
    add_mlx5("mlx5_2", hdr, 2);
    add_mlx5("mlx5_3", hdr, 1);
    add_roce("mlx5_4", edr, 0);
    add_mlx5("mlx5_5", hdr, 0).port.state = IBV_PORT_DOWN;
    for (const std::size_t rank : {0, 1, 2}) {
        EXPECT_EQ(picked(rank),
                  (Names{"mlx5_3:1", "mlx5_2:1", "mlx5_1:1", "mlx5_0:1", "mlx5_4:1"}));
    }
}

TEST_F(Selection, ANearRocePortDoesNotBeatFarInfiniBandOfItsSpeed) {
    add_roce("mlx5_0", edr, 0);
    add_mlx5("mlx5_1", edr, 1);
    EXPECT_EQ(picked(1), (Names{"mlx5_1:1", "mlx5_0:1"}));
}

TEST_F(Selection, RanksSpreadOverTheNearestAdapters) {
    for (unsigned index = 0; index < 4; ++index)
        add_mlx5(concat("mlx5_", index), hdr, index < 2 ? 1 : 0);
    std::map<std::string, int> ranks_on;
    for (std::size_t rank = 0; rank < 64; ++rank) ++ranks_on[picked(rank).front()];
    EXPECT_EQ(ranks_on, (std::map<std::string, int>{{"mlx5_2:1", 32}, {"mlx5_3:1", 32}}));
}

TEST_F(Selection, SoftwareVerbsAndEfaArePassedOverWithTheirReasons) {
    add_software("hfi1_0", 0x24F0, edr);
    add_software("opap129s0", 0x24F0, edr);  // as udev names one
    add_software("qib0", 0x7322, qdr);
    add_efa("rdmap16s27");
    add_efa("efa_1");
    const std::string text = said();
    EXPECT_SAYS(text, "no RDMA port can be used");
    for (const char* name : {"hfi1_0", "opap129s0", "qib0"})
        EXPECT_SAYS(text, concat(name, ": its verbs are the kernel's software"));
    for (const char* name : {"rdmap16s27", "efa_1"})
        EXPECT_SAYS(text, concat(name, ": EFA has no reliable connections"));

    add_roce("mlx5_0", qdr);
    EXPECT_EQ(picked(), Names{"mlx5_0:1"});
    setenv("UCX_NET_DEVICES", "hfi1_0:1,mlx5_0:1", 1);
    EXPECT_EQ(picked(), Names{"mlx5_0:1"});
    const Setting named("btl_verbs_if_include", "hfi1_0,efa_1");
    EXPECT_EQ(picked(), Names{"hfi1_0:1"});
}

TEST_F(Selection, UcxsListOfDevicesCountsUnlessWeHaveOurOwn) {
    for (unsigned index = 0; index < 3; ++index) add_mlx5(concat("mlx5_", index), hdr);
    add_mlx5("mlx5_10", hdr).limits.phys_port_cnt = 2;
    const std::map<std::string, Names> cases{
        {"all", {"mlx5_0:1", "mlx5_1:1", "mlx5_2:1", "mlx5_10:1", "mlx5_10:2"}},
        {"mlx5_1:1,eth0", {"mlx5_1:1"}},
        {"mlx5_10", {"mlx5_10:1", "mlx5_10:2"}},
        {"mlx5_[1-2]:1", {"mlx5_1:1", "mlx5_2:1"}},
        {"^mlx5_[0-1],mlx5_10:1", {"mlx5_2:1", "mlx5_10:2"}}};
    for (const auto& [list, names] : cases) {
        setenv("UCX_NET_DEVICES", list.c_str(), 1);
        EXPECT_EQ(picked(), names) << list;
    }
    setenv("UCX_NET_DEVICES", "eth0,mlx5_[,mlx5_[-]", 1);
    EXPECT_SAYS(said(), "no RDMA port can be used.\nmlx5_0: UCX_NET_DEVICES leaves it out");
    const Setting named("btl_verbs_if_include", "mlx5_2");
    EXPECT_EQ(picked(), Names{"mlx5_2:1"});
}

TEST_F(Selection, UcxsGidAndClassesCountUnlessWeHaveOurOwn) {
    add_roce("played_0", edr);  // a name for which this machine has no class of its own
    add_mlx5("played_1", edr);
    EXPECT_SAYS(said(), "played_0:1 uses GID 3, P_Key index 0, service level 0, traffic class 106");
    EXPECT_SAYS(said(), "played_1:1 uses GID 0, P_Key index 0, service level 0, traffic class 0");

    setenv("UCX_IB_GID_INDEX", "1", 1);
    setenv("UCX_IB_SL", "3", 1);
    setenv("UCX_IB_TRAFFIC_CLASS", "104", 1);
    EXPECT_SAYS(said(), "played_0:1 uses GID 1, P_Key index 0, service level 3, traffic class 104");
    setenv("UCX_IB_SL", "16", 1);
    EXPECT_SAYS(said(), "UCX_IB_SL is \"16\", but must be auto or from 0 to 15");

    const Setting gid("btl_verbs_gid_index", "2");
    const Setting level("btl_verbs_service_level", "0");
    const Setting traffic("btl_verbs_traffic_class", "0");
    EXPECT_SAYS(said(), "played_0:1 uses GID 2, P_Key index 0, service level 0, traffic class 0");
}

TEST_F(Selection, ARankTakesItsShareOfTheQueuePairs) {
    add_mlx5("mlx5_0", hdr);
    EXPECT_SAYS(said({.ranks = 128'000, .ranks_on_node = 128}),
                "at most 512 queue pairs, one for each");
    EXPECT_SAYS(said({.ranks = 128'000, .ranks_on_node = 128, .another_port_follows = true}),
                "at most 256 queue pairs");
    EXPECT_SAYS(said({.ranks = 128, .ranks_on_node = 64}),
                "at most 1024 queue pairs, four for each");
    EXPECT_SAYS(said({.ranks = 128'000, .ranks_on_node = 1}), "at most 4096 queue pairs");
    const Setting most("btl_verbs_max_queue_pairs", "3");
    EXPECT_SAYS(said({.ranks = 2, .ranks_on_node = 1}), "at most 3 queue pairs, one for each");
}

TEST_F(Selection, AGetMustWaitForAnAtomicThatGoesOverPcie) {
    Adapter& adapter = add_mlx5("mlx5_0", hdr);
    const auto device = [] { return load_component("verbs").discover({}).at(0); };
    EXPECT_TRUE(device()->capabilities.gets_follow_atomics);
    adapter.pcie_atomics.fetch_add = IBV_PCI_ATOMIC_OPERATION_8_BYTE_SIZE_SUP;
    EXPECT_FALSE(device()->capabilities.gets_follow_atomics);
}

}  // namespace
}  // namespace farside::btl::test
