// Choosing providers, and registration modes.

#include <unistd.h>

#include <cstdlib>

#include "btl_ofi/address.hpp"
#include "btl_ofi/memory.hpp"
#include "test/btl/station.hpp"
#include "test/says.hpp"

namespace farside::btl::ofi::test {

using namespace btl::test;

namespace {

Network subnet(std::string_view text) { return Network::parse(text).value(); }

TEST(Addresses, OnlyWholeOnesDecodeAndOnlyLikeOnesReach) {
    const Address ours{{1, 2, 3, 5, 4, 0, 1, {}}, {subnet("10.0.0.1/24")}, pattern(1, 1)};
    const Bytes encoded = ours.encode();
    EXPECT_EQ(Address::decode(encoded).value().encode(), encoded);
    for (std::size_t size = 0; size < encoded.size(); ++size) {
        EXPECT_FALSE(Address::decode(ByteView(encoded).first(size)));
    }
    Address theirs = ours;
    EXPECT_TRUE(ours.reaches(theirs, false));
    ++theirs.identity.protocol;
    EXPECT_FALSE(ours.reaches(theirs, false));

    const Address shm{{1, 2, 3, 5, 4, 0, 0, {}}, {}, pattern(1, 1)};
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
}

TEST(Discovery, SocketsAreLeftToBtlTcpWhereThatIsAllowed) {
    EXPECT_THROW(devices({.single_node = true, .fabric_only = true}), Error);
}

TEST(Discovery, WhatIsMissingIsNamed) {
    const Setting interfaces("btl_tcp_if_include", "nonesuch0");
    EXPECT_SAYS(devices({.single_node = true}), "btl_tcp_if_include=nonesuch0");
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

    MemoryRegistry demanding(int modes, std::size_t key_size) {
        fi_domain_attr attributes{};
        attributes.mr_mode = modes;
        attributes.mr_key_size = key_size;
        return {Provider("tcp"), attributes, &domain_, &endpoint_};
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
        MemoryRegistry registry = demanding(modes, 8);
        const auto key =
            registry.import_key(registry.register_memory(memory.data(), 100, Access::remote)->key);
        EXPECT_EQ(key->base, modes == 0 ? 0 : reinterpret_cast<std::uintptr_t>(memory.data()));
        EXPECT_EQ(key->size, 100U);
        EXPECT_EQ(key->key, 77U);
    }
}

TEST_F(Registration, ARegionIsBoundAndEnabledBeforeItsRawKeyIsTaken) {
    {
        MemoryRegistry registry = demanding(FI_MR_ENDPOINT | FI_MR_RAW | FI_MR_PROV_KEY, 16);
        const auto exposed = registry.register_memory(memory.data(), 100, Access::remote);
        const auto key = registry.import_key(exposed->key);
        EXPECT_EQ(key->base, 4096U);
        EXPECT_EQ(key->key, 60U);
    }
    EXPECT_EQ(calls, "reg bind enable raw map unmap close ");
}

}  // namespace
}  // namespace farside::btl::ofi::test
