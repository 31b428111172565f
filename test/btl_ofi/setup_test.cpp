// Choosing providers and interfaces, pairing them across nodes, and registration modes.

#include <unistd.h>

#include <cstdlib>

#include "btl_ofi/address.hpp"
#include "btl_ofi/memory.hpp"
#include "test/btl_ofi/station.hpp"

namespace farside::btl::ofi::test {
namespace {

Network subnet(std::string_view text) { return Network::parse(text).value(); }

std::string message_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "nothing was thrown";
}

#define EXPECT_SAYS(statement, words) \
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, message_of([&] { statement; }))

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

TEST(Addresses, OnlyWholeOnesDecodeAndOnlyLikeOnesReach) {
    const Address ours{{1, 2, 3, 4, 0, 1}, {subnet("10.0.0.1/24")}, pattern(1, 1)};
    const Bytes encoded = ours.encode();
    EXPECT_EQ(Address::decode(encoded).value().encode(), encoded);
    for (std::size_t size = 0; size < encoded.size(); ++size) {
        EXPECT_FALSE(Address::decode(ByteView(encoded).first(size)));
    }
    Address theirs = ours;
    EXPECT_TRUE(ours.reaches(theirs, false));
    ++theirs.identity.dialect;
    EXPECT_FALSE(ours.reaches(theirs, false));

    const Address shm{{1, 2, 3, 4, 0, 0}, {}, pattern(1, 1)};
    theirs = shm;
    EXPECT_TRUE(shm.reaches(theirs, true));
    ++theirs.identity.node;
    EXPECT_FALSE(shm.reaches(theirs, true));
}

std::string devices(const Query& query) {
    std::string names;
    for (const auto& device : load_component("ofi").discover(query)) names += device->name + " ";
    return names;
}

TEST(Discovery, OneNodeGetsSocketsOnLoopbackAndShmOnlyOnRequest) {
    const std::string sockets = devices({.single_node = true});
    EXPECT_TRUE(sockets == "net/lo " || sockets == "tcp/lo ") << sockets;
    const Setting provider("btl_ofi_provider_include", "nonesuch, SHM");
    EXPECT_EQ(devices({.single_node = true}), "shm ");
    EXPECT_EQ(devices({.single_node = true, .as_tcp = true}), sockets);
}

TEST(Discovery, WhatIsMissingIsNamed) {
    const Setting interfaces("btl_tcp_if_include", "nonesuch0");
    EXPECT_SAYS(devices({.as_tcp = true}), "btl_tcp_if_include=nonesuch0");
    const Setting provider("btl_ofi_provider_include", "nonesuch");
    EXPECT_SAYS(devices({}), "(nonesuch)");
}

TEST(Discovery, TheEnvironmentIsObeyedAndLeftAsItWas) {
    const auto variables = [] {
        std::set<std::string> all;
        for (char** entry = environ; *entry != nullptr; ++entry) all.insert(*entry);
        return all;
    };
    const Setting provider("btl_ofi_provider_include", "tcp");
    setenv("FI_MR_CACHE_MAX_COUNT", "7", 1);
    setenv("FI_NET_IFACE", "lo", 1);
    const std::set<std::string> before = variables();
    const auto found = load_component("ofi").discover({});
    ASSERT_EQ(found.size(), 1U);
    ASSERT_EQ(found[0]->name, "tcp/lo");
    const Station station(*found[0], 1);
    EXPECT_EQ(variables(), before);
    unsetenv("FI_NET_IFACE");
    unsetenv("FI_MR_CACHE_MAX_COUNT");
}

/// A domain that records what is asked of it, for the modes that no provider here demands.
class Registration : public testing::Test {
protected:
    Registration() {
        calls.clear();
        handle_functions_.close = [](fid*) { return note("close"); };
        handle_functions_.bind = [](fid*, fid*, std::uint64_t) { return note("bind"); };
        handle_functions_.control = control;
        region.fid.ops = domain_.fid.ops = &handle_functions_;
        region.key = 77;
        region.mem_desc = &region;
        domain_.mr = &region_functions_;
        region_functions_.reg = [](fid*, const void*, std::size_t, std::uint64_t, std::uint64_t,
                                   std::uint64_t key, std::uint64_t, fid_mr** out, void*) {
            *out = &region;
            requested_key = key;
            return note("reg");
        };
    }

    Registrar demanding(int modes, std::size_t key_size) {
        fi_domain_attr attributes{};
        attributes.mr_mode = modes;
        attributes.mr_key_size = key_size;
        return {attributes, &domain_, &endpoint_};
    }

    static inline std::string calls;
    static inline fid_mr region{};
    static inline std::uint64_t requested_key = 0;
    Bytes memory = Bytes(100);

private:
    static int note(const char* call) {
        calls += concat(call, " ");
        return 0;
    }

    static int control(fid* /*object*/, int command, void* argument) {
        if (command == FI_GET_RAW_MR) {
            const auto& raw = *static_cast<struct fi_mr_raw_attr*>(argument);
            *raw.base_addr = 4096;
            *raw.key_size = 12;
            std::memset(raw.raw_key, 5, 12);
            return note("raw");
        }
        if (command == FI_MAP_RAW_MR) {
            const auto& raw = *static_cast<struct fi_mr_map_raw*>(argument);
            *raw.key = raw.key_size * raw.raw_key[11];
            return note("map");
        }
        return note(command == FI_ENABLE ? "enable" : "unmap");
    }

    fi_ops handle_functions_{};
    fi_ops_mr region_functions_{};
    fid_domain domain_{};
    fid_ep endpoint_{};
};

TEST_F(Registration, LocalMemoryIsRegisteredOnlyOnDemand) {
    EXPECT_FALSE(demanding(0, 8).register_memory(memory.data(), 100, Access::local_read)->handle);
    const auto local =
        demanding(FI_MR_LOCAL, 8).register_memory(memory.data(), 100, Access::local_read);
    EXPECT_EQ(local->descriptor, &region);
    EXPECT_TRUE(local->key.empty());
}

TEST_F(Registration, KeysAreRandomAndAsWideAsAllowed) {
    for (const std::size_t key_size : {4, 8}) {
        std::uint64_t bits = 0;
        for (int round = 0; round < 64; ++round) {
            demanding(0, key_size).register_memory(memory.data(), 100, Access::remote);
            bits |= requested_key;
        }
        EXPECT_EQ(bits, key_size == 4 ? UINT32_MAX : UINT64_MAX);
    }
}

TEST_F(Registration, TargetsAreNamedByOffsetOrByAddress) {
    for (const int modes : {0, FI_MR_VIRT_ADDR | FI_MR_PROV_KEY}) {
        Registrar registrar = demanding(modes, 8);
        const auto key = registrar.import_key(
            registrar.register_memory(memory.data(), 100, Access::remote)->key);
        EXPECT_EQ(key->base, modes == 0 ? 0 : reinterpret_cast<std::uintptr_t>(memory.data()));
        EXPECT_EQ(key->size, 100U);
        EXPECT_EQ(key->key, 77U);
    }
}

TEST_F(Registration, ARegionIsBoundAndEnabledBeforeItsRawKeyIsTaken) {
    {
        Registrar registrar = demanding(FI_MR_ENDPOINT | FI_MR_RAW | FI_MR_PROV_KEY, 16);
        const auto exposed = registrar.register_memory(memory.data(), 100, Access::remote);
        const auto key = registrar.import_key(exposed->key);
        EXPECT_EQ(key->base, 4096U);
        EXPECT_EQ(key->key, 60U);
    }
    EXPECT_EQ(calls, "reg bind enable raw map unmap close ");
}

}  // namespace
}  // namespace farside::btl::ofi::test
