// Choosing IP interfaces, and pairing them across nodes.

#include "mca/interfaces.hpp"

#include "mca/parameter.hpp"
#include "test/says.hpp"

namespace farside::btl {
namespace {

Network subnet(std::string_view text) { return Network::parse(text).value(); }

std::string chosen(const InterfaceRules& rules) {
    const std::vector<Interface> available{
        {"eth0", subnet("10.0.0.5/24")}, {"lo", subnet("127.0.0.1/8")},
        {"ib0", subnet("10.1.2.3/16")},  {"docker0", subnet("172.17.0.1/16")},
        {"eth0", subnet("fd00::5/64")},  {"lo", subnet("::1/128")}};
    std::string names;
    for (const Interface& interface : choose_interfaces(available, rules)) {
        names += concat(interface.name, interface.network.size == 4 ? " " : "(6) ");
    }
    return names;
}

InterfaceRules rules(std::string_view include, std::string_view exclude, const char* only = "",
                     bool single_node = false) {
    return {mca::parse_list(include), mca::parse_list(exclude), only, single_node};
}

TEST(Interfaces, AcrossNodesAllButLoopbackAreUsedOnce) {
    EXPECT_EQ(chosen({}), "eth0 ib0 docker0 ");
    EXPECT_EQ(chosen(rules("", "docker0, 10.0.0.0/24")), "ib0 ");
}

TEST(Interfaces, OneNodeListensOnLoopbackUnlessToldOtherwise) {
    EXPECT_EQ(chosen(rules("", "", "", true)), "lo ");
    EXPECT_EQ(chosen(rules("", "docker0", "", true)), "lo ");
    EXPECT_EQ(chosen(rules("ib0", "", "", true)), "ib0 ");
    EXPECT_EQ(chosen(rules("", "", "eth0", true)), "eth0 ");
    EXPECT_EQ(chosen(rules("", "127.0.0.1/8,docker0", "", true)), "eth0 ib0 ");
}

TEST(Interfaces, NamesAndSubnetsInclude) {
    EXPECT_EQ(chosen(rules("lo, 10.1.0.0/16", "")), "ib0 lo ");
    EXPECT_EQ(chosen(rules("10.0.0.0/15", "")), "eth0 ib0 ");
    EXPECT_EQ(chosen(rules("10.0.0.4/31", "")), "eth0 ");
    EXPECT_EQ(chosen(rules("fd00::/8", "")), "eth0(6) ");
    EXPECT_EQ(chosen(rules("eth0,ib0", "", "ib0")), "ib0 ");
}

TEST(Interfaces, BadRulesAreNamed) {
    EXPECT_SAYS(chosen(rules("eth", "")), "btl_tcp_if_include=eth; this node has eth0, lo, ib0");
    EXPECT_SAYS(chosen(rules("10.0.0.6/31", "")), "no network interface");
    EXPECT_SAYS(chosen(rules("eth0", "", "ib0")), "FI_TCP_IFACE");
    for (const char* bad : {"10.0.0.0/33", "10.0.0/8", "10.0.0.0/", "10.0.0.0/8x", "eth0/1"}) {
        EXPECT_SAYS(chosen(rules("", bad)), concat("btl_tcp_if_exclude holds \"", bad));
    }
}

/// The pairs of interfaces that two processes would use, as "01 " for our first and their second.
std::string pairs(std::string_view ours, std::string_view theirs, bool same_node = false) {
    const auto networks = [](std::string_view list) {
        std::vector<Network> all;
        for (const std::string& text : mca::parse_list(list)) all.push_back(subnet(text));
        return all;
    };
    const std::vector<Network> a = networks(ours);
    const std::vector<Network> b = networks(theirs);
    std::string found;
    for (std::size_t i = 0; i < a.size(); ++i) {
        for (std::size_t j = 0; j < b.size(); ++j) {
            const bool paired = should_pair({a, i}, {b, j}, same_node);
            EXPECT_EQ(paired, should_pair({b, j}, {a, i}, same_node));
            if (paired) found += concat(i, j, " ");
        }
    }
    return found;
}

TEST(Pairing, SharedSubnetsAreRailsAndRuleOutRoutedPairs) {
    EXPECT_EQ(pairs("10.0.0.1/24,10.1.0.1/24", "10.1.0.2/24,10.0.0.2/24"), "01 10 ");
    EXPECT_EQ(pairs("192.0.2.1/24,10.1.0.1/24", "198.51.100.1/24,10.1.0.2/24"), "11 ");
}

TEST(Pairing, WithNoSharedSubnetTheBestInterfacesMeet) {
    EXPECT_EQ(pairs("10.0.0.1/24,10.1.0.1/24", "10.2.0.1/24,10.3.0.1/24"), "00 ");
    EXPECT_EQ(pairs("10.0.0.1/24,fd00::1/64", "fd01::1/64"), "10 ");
    EXPECT_EQ(pairs("10.0.0.1/24", "fd01::1/64"), "");
}

TEST(Pairing, LoopbackAndRepeatedAddressesNeverCrossNodes) {
    EXPECT_EQ(pairs("127.0.0.1/8", "127.0.0.1/8"), "");
    EXPECT_EQ(pairs("10.0.0.1/24", "127.0.0.1/8"), "");
    EXPECT_EQ(pairs("172.17.0.1/16,10.0.0.1/24", "172.17.0.1/16,10.2.0.1/24"), "11 ");
    EXPECT_EQ(pairs("10.0.0.1/24,127.0.0.1/8", "10.0.0.1/24,127.0.0.1/8", true), "00 11 ");
}

}  // namespace
}  // namespace farside::btl
