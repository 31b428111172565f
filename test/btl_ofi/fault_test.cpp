// Strangers, bad keys, crowds, and slow or dead peers, on the providers that the command line
// names. Every port that is contacted belongs to a context that the test has opened.

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "btl_ofi/address.hpp"
#include "btl_ofi/device.hpp"
#include "btl_ofi/local_endpoint.hpp"
#include "btl_ofi/memory.hpp"
#include "test/fabrics/other_process.hpp"

namespace farside::btl::ofi::test {

using namespace btl::test;

namespace {

using namespace std::chrono_literals;
using Kind = Provider::Kind;

std::vector<std::string> providers;

bool cache_is_on = false;

class Faults : public testing::TestWithParam<std::string> {
protected:
    Station& open() { return stations.emplace_back(*device, stations.size()); }

    void until(const char* what, const std::function<bool()>& condition) {
        repeat_until(what, condition, [&] {
            unsigned events = 0;
            for (Station& station : stations) events += station.paused ? 0 : station->progress();
            return events > 0;
        });
    }

    /// Makes progress, and calls `step`, for long enough that peers' lives are checked.
    void linger(const std::function<void()>& step) {
        const auto end = std::chrono::steady_clock::now() + 500ms;
        until("time to pass", [&] {
            step();
            return std::chrono::steady_clock::now() > end;
        });
    }

    void post(const std::function<Posted()>& operation) {
        Posted posted = Posted::try_again;
        until("a post", [&] { return (posted = operation()) != Posted::try_again; });
        ASSERT_NE(posted, Posted::failed);
    }

    /// Checks that a new peer's message, and nothing else, arrives.
    void expect_to_work(Station& target) {
        const Station& caller = open();
        const Bytes payload = pattern(40, 1);
        post([&] { return caller.send(caller->connect(target->address()), payload); });
        until("an honest message", [&] { return !target.inbox.empty(); });
        ASSERT_EQ(target.inbox.size(), 1U);
        EXPECT_EQ(target.inbox[0].payload, payload);
        target.inbox.clear();
    }

    Endpoint& meet(Station& station, const OtherProcess& other) {
        Endpoint& peer = station->connect(other.address);
        post([&] { return station.send(peer, station->address()); });
        until("an echo", [&] { return !station.inbox.empty() && !station->busy(); });
        return peer;
    }

    void expect_failure(const Station& station, Endpoint& peer) {
        until("a refusal", [&] { return station.send(peer, {}) == Posted::failed; });
        until("the end of all operations", [&] { return !station->busy(); });
        EXPECT_EQ(station.send(peer, {}), Posted::failed);
        station->progress();
        ASSERT_EQ(station.failures.size(), 1U);
        EXPECT_NE(station.failures[0].code, 0);
        EXPECT_STREQ(station.failures[0].text, fi_strerror(station.failures[0].code));
    }

    const Setting choice{"btl_ofi_provider_include", GetParam()};
    const Setting patience{"btl_ofi_reconnect_timeout", "1"};
    const Ref<btl::Device> device = first_device("ofi");
    const Device& details = static_cast<const Device&>(*device);
    const Kind kind = details.provider.kind;
    const Capabilities& can = device->capabilities;
    std::deque<Station> stations;
};

TEST_P(Faults, BytesFromAStrangerAreDropped) {
    ONLY_IF(kind == Kind::sockets);
    Station& target = open();
    const Bytes name = Address::decode(target->address()).value().name;
    const auto* port = reinterpret_cast<const sockaddr*>(name.data());
    ASSERT_TRUE(Network::of(port).value().is_loopback());

    const ByteView request = std::as_bytes(std::span("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"));
    std::vector<Descriptor> callers;
    for (const Bytes& bytes : {Bytes{}, Bytes(1), Bytes(4096), pattern(4096, 1),
                               Bytes(request.begin(), request.end())}) {
        const int caller = callers.emplace_back(socket(port->sa_family, SOCK_STREAM, 0)).get();
        ASSERT_EQ(connect(caller, port, name.size()), 0);
        ASSERT_EQ(write(caller, bytes.data(), bytes.size()), std::ssize(bytes));
        expect_to_work(target);
    }
    callers.clear();
    expect_to_work(target);
}

TEST_P(Faults, MessagesFromAnotherProgramAreDropped) {
    ONLY_IF(kind == Kind::sockets);
    Station& target = open();
    const Bytes name = Address::decode(target->address()).value().name;
    // Odd sizes leave a multi-receive buffer misaligned, and the last is more than one holds.
    for (const std::size_t size : {0, 1, 23, 24, 4099, 2 << 20}) {
        const Bytes message = pattern(size, size);
        RequestContext context;
        const auto stranger = [&] {
            const SetupScope scope;
            return std::make_unique<LocalEndpoint>(*details.info, details.provider, 64);
        }();
        const fi_addr_t destination = stranger->insert(name);
        fi_cq_data_entry entry{};
        until("a connection", [&] {
            fi_cq_read(stranger->queue(), &entry, 1);
            return fi_send(stranger->endpoint(), message.data(), size, nullptr, destination,
                           &context) == 0;
        });
        until("the send", [&] { return fi_cq_read(stranger->queue(), &entry, 1) != -FI_EAGAIN; });
        expect_to_work(target);
    }
}

TEST_P(Faults, AKeyOpensOnlyItsRegionAndOnlyWhileThatLives) {
    ONLY_IF(kind != Kind::shared_memory);  // which never answers a bad key
    enum Fault { wrong_key, overstated_size, revoked };
    Station& target = open();
    Bytes memory(8192);
    for (const Fault fault : {wrong_key, overstated_size, revoked}) {
        for (const bool put : {true, false}) {
            SCOPED_TRACE(concat("fault ", int{fault}, put ? " in a put" : " in a get"));
            auto region = target->register_memory(memory.data(), 4096, Access::remote);
            Bytes packed = region->key;  // base, size and key, of 8 bytes each
            if (fault == wrong_key) packed.at(16) ^= std::byte{1};
            if (fault == overstated_size) store(&packed.at(8), std::uint64_t{8192});
            if (fault == revoked) region = {};

            const Station& origin = open();
            Endpoint& peer = origin->connect(target->address());
            const auto key = origin->import_key(peer, packed);
            Bytes data = pattern(64, 1);
            const auto local = origin->register_memory(data.data(), 64, Access::local_write);
            const LocalSpan span{data.data(), 64, local.get()};
            const RemoteAddress remote{key.get(), fault == overstated_size ? 4090U : 0U};
            Outcome outcome;
            post([&] {
                return put ? origin->put(peer, span, remote, outcome)
                           : origin->get(peer, span, remote, outcome);
            });
            until("the access", [&] { return outcome.ended(); });
            EXPECT_TRUE(outcome.failed());
            EXPECT_EQ(data, pattern(64, 1));
            EXPECT_TRUE(memory == Bytes(8192));
            expect_failure(origin, peer);
        }
    }
    expect_to_work(target);
}

TEST_P(Faults, NoRegistrationComesStaleFromACacheThatTheMpiTurnedOn) {
    ONLY_IF(cache_is_on && kind == Kind::verbs);
    const SetupScope scope;
    const LocalEndpoint local(*details.info, details.provider, 64);
    constexpr std::size_t size = 1 << 16;
    auto* start = static_cast<std::byte*>(
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    const auto change_pages_behind_the_hooks = [&] {
        syscall(SYS_mmap, start, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    };
    const auto plain_key = [&] {
        return fi_mr_key(open_handle<fid_mr>("fi_mr_reg", [&](auto out) {
                             return fi_mr_reg(local.domain(), start, size, FI_REMOTE_WRITE, 0, 0, 0,
                                              out, nullptr);
                         }).get());
    };

    // Verbs takes a flag that bypasses the cache. It also plays a provider that has none, like cxi.
    for (const Provider& provider : {details.provider, Provider("cxi")}) {
        const std::uint64_t of_old_pages = plain_key();
        change_pages_behind_the_hooks();
        ASSERT_EQ(plain_key(), of_old_pages) << "the cache is off, or not stale";
        MemoryRegistry registry(provider, *local.info().domain_attr, local.domain(),
                                local.endpoint());
        const auto region = registry.register_memory(start, size, Access::remote);
        EXPECT_NE(fi_mr_key(region->handle.get()), of_old_pages);
    }
    munmap(start, size);
}

TEST_P(Faults, AnAccessPastTheEndIsRefusedAtTheOrigin) {
    const Station& station = open();
    Endpoint& self = station->connect(station->address());
    const auto region = station->allocate_region(64);
    const auto key = station->import_key(self, region->key);
    Outcome outcome;
    for (const std::uint64_t offset : {std::uint64_t{region->size - 7}, UINT64_MAX - 3}) {
        EXPECT_EQ(
            station->put(self, {region->start, 8, region.get()}, {key.get(), offset}, outcome),
            Posted::failed);
        EXPECT_EQ(station->last_failure().status, Status::out_of_range);
    }
    EXPECT_FALSE(station->busy());
}

TEST_P(Faults, ACrowdThatExhaustsTheReceiveBuffersLosesNothing) {
    constexpr std::size_t senders = 6;
    constexpr std::size_t each = 60;
    Station& target = open();
    for (std::size_t i = 0; i < senders; ++i) expect_to_work(target);
    const auto payload = [&](std::size_t sender) {
        return pattern(can.max_message - sender, sender);
    };

    std::array<std::size_t, senders + 1> sent{};
    const auto send_more = [&] {
        for (std::size_t i = 1; i <= senders; ++i) {
            Endpoint& peer = stations[i]->connect(target->address());
            while (sent[i] < each && stations[i].send(peer, payload(i)) != Posted::try_again) {
                ++sent[i];
            }
        }
        return target.inbox.size() >= senders * each;
    };
    target.paused = true;
    until("queues to fill", [&, rounds = 0]() mutable { return send_more() || ++rounds > 20; });
    target.paused = false;
    until("the messages", send_more);

    for (const auto& message : target.inbox)
        ASSERT_TRUE(message.payload == payload(message.source));
    const bool multi_receive = (details.info->caps & FI_MULTI_RECV) != 0;
    EXPECT_EQ(multi_receive, details.provider.native_sockets()
                                 ? sockets_multi_receive()
                                 : !details.provider.over_rxm || rxm_multi_receive());
    // A buffer holds 16 of these messages, and those that are still posted hold the rest.
    EXPECT_GE(target.buffers_released, multi_receive ? senders * each / 16 - 4 : 0);
}

TEST_P(Faults, AStoppedPeerHasNotFailed) {
    OtherProcess other("ofi", "btl_ofi_provider_include");
    Station& station = open();
    other.stop();
    Endpoint& peer = station->connect(other.address);
    linger([&] { ASSERT_EQ(station.send(peer, station->address()), Posted::try_again); });
    other.resume();
    meet(station, other);

    other.stop();
    const Bytes payload = pattern(can.max_message, 1);
    linger([&] { ASSERT_NE(station.send(peer, payload), Posted::failed); });
    EXPECT_TRUE(station->busy());
    other.resume();
    until("the sends", [&] { return !station->busy(); });
    EXPECT_TRUE(station.failures.empty());
}

TEST_P(Faults, APeerThatDiedBeforeFirstContactFails) {
    ONLY_IF(kind != Kind::verbs);  // where it looks like a busy one
    OtherProcess other("ofi", "btl_ofi_provider_include");
    const Station& station = open();  // now, or it might be given the dead peer's port
    other.end();
    expect_failure(station, station->connect(other.address));
}

TEST_P(Faults, APeerThatDiesWhileIdleFails) {
    OtherProcess other("ofi", "btl_ofi_provider_include");
    Station& station = open();
    Endpoint& peer = meet(station, other);
    other.end();
    expect_failure(station, peer);
    station.inbox.clear();
    expect_to_work(station);
}

TEST_P(Faults, WhatIsInFlightToADyingPeerFails) {
    ONLY_IF(can.put == Rdma::software);  // an adapter serves a stopped process
    OtherProcess other("ofi", "btl_ofi_provider_include");
    Station& station = open();
    Endpoint& peer = meet(station, other);
    const auto key = station->import_key(peer, other.key);
    const auto local = station->allocate_region(2048);
    const LocalSpan span{local->start, 2048, local.get()};
    const RemoteAddress remote{key.get(), 0};

    other.stop();
    std::deque<Outcome> outcomes;
    const auto started = [&](Posted posted) {
        // shm may take no more than one transfer to a peer at a time.
        EXPECT_TRUE(posted == Posted::in_flight || (can.node_local && outcomes.size() > 1));
        if (posted != Posted::in_flight) outcomes.pop_back();
    };
    std::uint64_t result = 5;
    if (can.atomics != Rdma::none) {
        const Atomic add{Atomic::Kind::fetch_add, 1};
        started(station->atomic(peer, add, remote, result, outcomes.emplace_back()));
    }
    started(station->put(peer, span, remote, outcomes.emplace_back()));
    started(station->get(peer, span, remote, outcomes.emplace_back()));
    other.end();

    until("the failures", [&] { return !station->busy(); });
    for (const Outcome& outcome : outcomes) EXPECT_TRUE(outcome.failed());
    EXPECT_EQ(result, 5U);
    expect_failure(station, peer);
}

INSTANTIATE_TEST_SUITE_P(, Faults, testing::ValuesIn(providers),
                         [](const auto& choice) { return btl::test::identifier(choice.param); });

}  // namespace
}  // namespace farside::btl::ofi::test

int main(int argc, char** argv) {
    // As an MPI on libfabric does: start it first, with its registration cache on.
    if (farside::environment("FI_MR_CACHE_MONITOR")) {
        fi_info* providers = nullptr;
        fi_getinfo(farside::btl::ofi::api_version(), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr,
                   &providers);
        fi_freeinfo(providers);
        farside::btl::ofi::test::cache_is_on = true;
    }
    farside::btl::test::OtherProcess::serve_if_asked(argc, argv);
    for (const char* argument : std::span(argv, argc).subspan(1)) {
        if (argument[0] != '-') farside::btl::ofi::test::providers.emplace_back(argument);
    }
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
