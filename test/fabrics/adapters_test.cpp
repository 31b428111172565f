// Finding a node's adapters in sysfs, and choosing among adapters and transports.

#include <list>

#include "mca/fabrics.hpp"
#include "mca/selection.hpp"
#include "test/fabrics/mock_node.hpp"
#include "test/says.hpp"

namespace farside::mca {
namespace {

using Names = std::vector<std::string>;
using Variables = std::vector<std::pair<const char*, const char*>>;

class Adapters : public testing::Test {
protected:
    static std::string of_mpi(const Variables& variables = {}) {
        std::list<TemporaryVariable> set;
        for (const auto& [name, value] : variables) set.emplace_back(name, value);
        return describe_adapters(mpi_adapters());
    }

    /// The last letter of each of these ranks' first choice.
    static std::string choices(const Names& names, std::initializer_list<std::size_t> ranks) {
        std::string chosen;
        for (const std::size_t rank : ranks)
            chosen += names[adapter_order(names, rank).front()].back();
        return chosen;
    }

    /// Why `network` declines to load under this `btl` list, if it does so for another fabric.
    static bool is_left_to_ofi(const char* network, const char* list) {
        for (const Candidate& candidate : transport_policy(list).networks) {
            if (candidate.name == network)
                return message_of(candidate.load).find("left to ofi") != std::string::npos;
        }
        throw std::logic_error("no such candidate");
    }

    test::MockNode node;
};

TEST_F(Adapters, EachFabricIsKnownByItsDriverWhateverItsName) {
    EXPECT_EQ(of_mpi(), "");
    node.add_roce("rocep1s0", 0);
    node.add_efa("rdmap16s27", 0);
    node.add_iwarp("cxgb4_0");
    node.add_omni_path("opap59s0", 0);
    node.add_infiniband("mlx5_1", 2);
    node.add_infiniband("mlx5_0", 0);
    node.add_slingshot(0, 3);
    EXPECT_EQ(of_mpi(),
              "InfiniBand (mlx5_0, mlx5_1) and Omni-Path (opap59s0) and Slingshot (cxi0) and EFA "
              "(rdmap16s27) and RoCE (rocep1s0)");
    const std::vector<Adapter> all = active_adapters();
    ASSERT_EQ(all.size(), 7U);
    EXPECT_EQ(find_adapter(all, "mlx5_1:1")->speed, 200'000U);
    EXPECT_EQ(find_adapter(all, "cxi0")->numa_node, 3);
    EXPECT_EQ(find_adapter(all, "mlx5_1:2"), nullptr);
    EXPECT_TRUE(active_adapters("/no/such/folder").empty());
}

TEST_F(Adapters, OneThatIsDownOrHasNoDeviceFileDoesNotCount) {
    for (const int number : {0, 1, 2}) {
        node.add_infiniband(concat("mlx5_", number), 0);
        node.add_slingshot(number, 0);
    }
    node.write("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN");
    node.remove("dev/infiniband/uverbs1");
    node.write("sys/class/cxi/cxi0/device/net/hsn0/operstate", "down");
    node.remove("dev/cxi2");
    EXPECT_EQ(of_mpi(), "InfiniBand (mlx5_2) and Slingshot (cxi1)");
}

TEST_F(Adapters, UcxsVariablesKeepTheMpiOffInfinibandAlone) {
    node.add_infiniband("mlx5_0", 0);
    node.add_infiniband("mlx5_1", 0);
    EXPECT_EQ(of_mpi({{"UCX_NET_DEVICES", "mlx5_1:1,eth0"}}), "InfiniBand (mlx5_1)");
    EXPECT_EQ(of_mpi({{"UCX_NET_DEVICES", "^mlx5_1:1"}}), "InfiniBand (mlx5_0)");
    for (const char* allowing : {"all", "rc,sm", "ud_x", "dc", "\\rc_verbs", "ib", "^tcp", "^rc"})
        EXPECT_NE(of_mpi({{"UCX_TLS", allowing}}), "") << allowing;
    for (const char* forbidding : {"tcp,sm,self", "^ib", "^rc,dc,ud", "tcp,ud:aux"})
        EXPECT_EQ(of_mpi({{"UCX_TLS", forbidding}}), "") << forbidding;
    node.add_efa("efa_0", 0);
    EXPECT_EQ(of_mpi({{"UCX_NET_DEVICES", "lo"}, {"UCX_TLS", "tcp"}}), "EFA (efa_0)");
}

TEST_F(Adapters, AChoiceOfProviderKeepsTheMpiOffOtherFabrics) {
    node.add_slingshot(0, 0);
    node.add_slingshot(1, 0);
    node.add_roce("mlx5_0", 0);
    for (const char* name : {"FI_PROVIDER", "I_MPI_OFI_PROVIDER", "MPIR_CVAR_OFI_USE_PROVIDER",
                             "OMPI_MCA_mtl_ofi_provider_include"}) {
        EXPECT_EQ(of_mpi({{name, "tcp"}}), "") << name;
        EXPECT_EQ(of_mpi({{name, "CXI"}}), "Slingshot (cxi0, cxi1)") << name;
        EXPECT_EQ(of_mpi({{name, "verbs;ofi_rxm"}}), "RoCE (mlx5_0)") << name;
    }
    EXPECT_EQ(of_mpi({{"FI_PROVIDER", "^cxi,lnx"}}), "RoCE (mlx5_0)");
    EXPECT_EQ(of_mpi({{"FI_PROVIDER", "cxi"}, {"FI_CXI_DEVICE_NAME", "cxi1"}}), "Slingshot (cxi1)");
}

TEST_F(Adapters, AnMpiThatIsToldToUseTcpHasNoFabric) {
    node.add_infiniband("mlx5_0", 0);
    EXPECT_EQ(of_mpi({{"I_MPI_FABRICS", "shm:tcp"}}), "");
    EXPECT_NE(of_mpi({{"I_MPI_FABRICS", "shm:ofi"}}), "");
    EXPECT_EQ(of_mpi({{"OMPI_MCA_pml", "ob1"}, {"OMPI_MCA_btl", "self,vader,tcp"}}), "");
    EXPECT_NE(of_mpi({{"OMPI_MCA_pml", "ob1"}, {"OMPI_MCA_btl", "self,openib"}}), "");
    EXPECT_NE(of_mpi({{"OMPI_MCA_btl", "self,tcp"}}), "") << "the PML may be ucx";
}

TEST_F(Adapters, ARankTakesTheNearestEvenWhereNoneIsOnItsNumaNode) {
    node.add_slingshot(0, 3);
    node.add_slingshot(1, 1);
    for (int numa_node = 0; numa_node < 4; ++numa_node) {
        node.run_on(numa_node);
        EXPECT_EQ(choices({"cxi0", "cxi1"}, {0, 1}), numa_node < 2 ? "11" : "00");
    }
}

TEST_F(Adapters, RanksTakeTurnsAmongTheNearestHoweverTheyAreMapped) {
    const Names names{"efa_0", "efa_1", "efa_2", "efa_3"};
    for (int index = 0; index < 4; ++index) node.add_efa(names[index], index / 2 * 2);
    EXPECT_EQ(choices(names, {0, 1, 2, 3}), "0110") << "by core";
    EXPECT_EQ(choices(names, {0, 2, 4, 6}), "0101") << "by socket";
    node.run_on(2);
    EXPECT_EQ(choices(names, {1, 3, 5, 7}), "3232");
    EXPECT_EQ(adapter_order(names, 1), (std::vector<std::size_t>{3, 2, 0, 1}));
    EXPECT_EQ(choices({"unknown0", "unknown1", "unknown2"}, {0, 1, 2}), "012");
}

TEST_F(Adapters, FabricAndSpeedComeBeforeDistance) {
    node.add_roce("mlx5_0", 0);
    node.add_infiniband("mlx5_1", 0, 100);
    node.add_infiniband("mlx5_2", 3, 400);
    EXPECT_EQ(adapter_order(Names{"mlx5_0:1", "mlx5_1:1", "mlx5_2:1"}, 1),
              (std::vector<std::size_t>{2, 1, 0}));
}

TEST_F(Adapters, ARocePortBesideOmniPathIsNotTakenUnlessAskedFor) {
    node.add_roce("mlx5_0", 0);
    EXPECT_FALSE(is_left_to_ofi("verbs", ""));
    node.add_omni_path("hfi1_0", 0);
    for (const char* network : {"verbs", "uct"}) {
        EXPECT_TRUE(is_left_to_ofi(network, ""));
        EXPECT_FALSE(is_left_to_ofi(network, "^ofi"));
        EXPECT_FALSE(is_left_to_ofi(network, "verbs,uct,ofi"));
    }
    {
        const TemporaryVariable named("OMPI_MCA_btl_verbs_if_include", "mlx5_0");
        EXPECT_FALSE(is_left_to_ofi("verbs", ""));
    }
    node.add_infiniband("mlx5_1", 0);
    EXPECT_FALSE(is_left_to_ofi("verbs", ""));
}

}  // namespace
}  // namespace farside::mca
