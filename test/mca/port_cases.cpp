// What a port promises on every transport; then, on the chaos BTL, when things go wrong.

#include <sys/mman.h>

#include "mca/port/owned_memory.hpp"
#include "test/btl/chaos.hpp"
#include "test/mca/ports.hpp"

namespace farside::btl::test {
namespace {

class Ports : public OnTransport, public Pair {
protected:
    void SetUp() override {
        ONLY_IF(has_messages());
        open_pair(*transport.component, transport.query);
    }
};

TEST_P(Ports, AnAddressHasOnePeer) {
    EXPECT_EQ(&a->to(*b), peer);
    EXPECT_NE(&a->to(*a), peer);
    EXPECT_EQ(peer->name(), b->name);
    EXPECT_TRUE(a->port.reaches(b->port.address()));
    EXPECT_NE(a->port.devices(b->port.address()), "");
    EXPECT_EQ(can.max_message, a->port.capabilities().max_message);
}

TEST_P(Ports, AddressesAndKeysOfTheWrongLengthAreRefused) {
    const Window window(a->port, b->port, 64);
    const auto wrong_lengths = [](const Bytes& right) {
        std::vector<Bytes> wrong;
        for (std::size_t size = 0; size < right.size() + 10; ++size) {
            if (size != right.size()) wrong.emplace_back(right).resize(size);
        }
        return wrong;
    };
    for (const Bytes& address : wrong_lengths(b->port.address())) {
        ASSERT_FALSE(a->port.reaches(address));
        ASSERT_THROW(a->port.connect(address), Error);
    }
    for (const Bytes& key : wrong_lengths(window.exposure->key)) {
        ASSERT_THROW(a->port.import(*peer, key), Error);
    }
}

TEST_P(Ports, TheBacklogHoldsWhatAStalledPeerCannotTakeAndASleeperRestartsIt) {
    a->sleeper = b->sleeper = true;
    std::deque<Done> done;
    const auto send_next = [&] {
        Bytes payload = pattern(can.max_message, done.size());
        store<std::uint64_t>(payload.data(), done.size());
        send(*a, *peer, payload, &done.emplace_back());
    };
    send_next();
    until("the first message", [&] { return !b->inbox.empty(); });

    b->paused = true;
    for (int held = 0; held < 8; held = a->port.congested(*peer) ? held + 1 : 0) {
        ASSERT_LT(done.size(), 100000U) << "no back-pressure";
        send_next();
        a->poll();
    }
    EXPECT_TRUE(a->port.busy());

    b->paused = false;
    until("the backlog", [&] { return b->inbox.size() >= done.size() && !a->port.busy(); });
    linger();
    EXPECT_FALSE(a->port.congested(*peer));
    std::set<std::uint64_t> numbers;
    for (const Message& message : b->inbox) {
        const auto number = load<std::uint64_t>(message.payload.data());
        Bytes expected = pattern(can.max_message, number);
        store(expected.data(), number);
        ASSERT_TRUE(message.payload == expected && message.source == a->name && message.tag == 7);
        ASSERT_TRUE(done.at(number).finished && numbers.insert(number).second);
    }
}

TEST_P(Ports, TransfersOfAnySizeCompleteOnceWithAllTheirData) {
    ONLY_IF(transfers());
    a->sleeper = b->sleeper = true;
    for (const std::size_t size : {1, 1000, 16384, 16385, 65535, 65536, 65537, 300007, 2500003}) {
        Window window(a->port, b->port, size + 8);
        check_both(window, 3, size);
    }
    until("busy() to end", [&] { return !a->port.busy(); });
}

TEST_P(Ports, ManyTransfersWaitTheirTurn) {
    ONLY_IF(can.put != Rdma::none);
    std::vector<Done> done(3000);
    const Bytes data = pattern(done.size() * 24, 1);
    const Window window(a->port, b->port, data.size());
    for (std::size_t index = 0; index < done.size(); ++index) {
        a->port.put(*peer, &data[index * 24], 24, *window.remote, index * 24, done[index]);
    }
    until("busy() to end", [&] { return !a->port.busy(); });
    for (const Done& each : done) ASSERT_TRUE(each.finished);
    EXPECT_TRUE(window.bytes == data);
}

TEST_P(Ports, EveryRailCarriesItsShare) {
    ONLY_IF(transport.min_devices > 1);
    const std::size_t size = std::size_t{1} << 20U;
    Window window(a->port, b->port, size);
    check_put(window, 0, pattern(size, 1));
    std::size_t rails_used = 0;
    std::uint64_t total = 0;
    for (const RailTraffic& rail : a->port.traffic()) {
        if (rail.bytes >= size / (2 * transport.devices.size())) ++rails_used;
        total += rail.bytes;
    }
    EXPECT_GE(rails_used, transport.min_devices);
    EXPECT_EQ(total, size);
    check_both(window, 0, size);
}

TEST_P(Ports, ALocalBufferMayBeReadOnlyOrMappedAgain) {
    ONLY_IF(can.put != Rdma::none);
    const std::size_t size = 200000;
    const Window window(a->port, b->port, size);
    void* place = nullptr;
    for (std::uint64_t round = 0; round < 3; ++round) {
        place = mmap(place, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
        ASSERT_NE(place, MAP_FAILED);
        fill(static_cast<std::byte*>(place), pattern(size, round));
        ASSERT_EQ(mprotect(place, size, PROT_READ), 0);
        check_put(window, 0, {static_cast<std::byte*>(place), size});
    }
    munmap(place, size);
}

TEST_P(Ports, AMisdirectedTransferThrowsAndPostsNothing) {
    Window window(a->port, b->port, 16);
    const Window empty(a->port, b->port, 0);
    const Bytes data = pattern(17, 1);
    Done done;
    EXPECT_THROW(a->port.put(*peer, data.data(), 17, *window.remote, 0, done), Error);
    EXPECT_THROW(a->port.put(*peer, data.data(), 2, *window.remote, UINT64_MAX, done), Error);
    EXPECT_THROW(a->port.put(*peer, data.data(), 0, *window.remote, 0, done), Error);
    EXPECT_THROW(a->port.put(*peer, data.data(), 1, *empty.remote, 0, done), Error);
    EXPECT_THROW(a->port.put(a->to(*a), data.data(), 1, *window.remote, 0, done), Error);
    linger();
    EXPECT_FALSE(done.finished);
    EXPECT_EQ(window.bytes, Bytes(16));
}

TEST_P(Ports, AtomicsFromEveryPortMeetOnOneDevice) {
    ONLY_IF(can.atomics != Rdma::none);
    const Window window(a->port, b->port, 8);
    const Ref<RemoteMemory> own = b->port.import(b->to(*b), window.exposure->key);
    std::vector<Done> done(400);
    std::vector<std::uint64_t> tickets(done.size());
    for (std::size_t index = 0; index < done.size(); ++index) {
        TestPort& origin = index % 2 == 0 ? *a : *b;
        origin.port.atomic(origin.to(*b), {Atomic::Kind::fetch_add, 1},
                           index % 2 == 0 ? *window.remote : *own, 0, tickets[index], done[index]);
    }
    for (const Done& each : done) wait(each);
    EXPECT_EQ(std::set(tickets.begin(), tickets.end()).size(), tickets.size());
    EXPECT_EQ(load<std::uint64_t>(window.bytes.data()), tickets.size());
}

TEST_P(Ports, APutsSourceMayBeReusedAsSoonAsThePortSaysSo) {
    ONLY_IF(can.put != Rdma::none);
    for (const std::size_t size : {1, 64, 1000, 16384, 200000, 2500003}) {
        const Window window(a->port, b->port, size);
        Bytes exposed(size);
        Bytes plain(size);
        const Ref<Exposure> exposure = a->port.expose(exposed.data(), size);
        for (Bytes* source : {&plain, &exposed}) {
            const Bytes data = pattern(size, size + (source == &plain ? 1 : 0));
            fill(source->data(), data);
            Done done;
            done.then_locally = [&] { std::ranges::fill(*source, std::byte{0xEE}); };
            const bool is_free = a->port.put(*peer, source->data(), size, *window.remote, 0, done);
            if (is_free) done.then_locally();
            wait(done);
            EXPECT_FALSE(is_free && done.finished_locally);
            EXPECT_TRUE(window.bytes == data) << size << " bytes";
        }
    }
}

TEST_P(Ports, ABatchEndsByItselfAndChangesNoResult) {
    ONLY_IF(can.put != Rdma::none && can.get != Rdma::none);
    const std::size_t size = 40;
    for (const std::size_t count : {1, 16, 700}) {
        Window window(a->port, b->port, 2 * count * size);
        const Bytes data = pattern(count * size, count);
        fill(&window.bytes[data.size()], data);
        Bytes got(data.size());
        std::vector<Done> done(2 * count);
        a->port.begin_batch();
        for (std::size_t at = 0; at < data.size(); at += size) {
            a->port.get(*peer, &got[at], size, *window.remote, data.size() + at,
                        done[count + at / size]);
            a->port.put(*peer, &data[at], size, *window.remote, at, done[at / size]);
        }
        if (count == 16) a->port.end_batch();
        for (const Done& each : done) wait(each);
        EXPECT_TRUE(got == data && holds(window.bytes.data(), data));
    }
}

TEST_P(Ports, AGetAfterAnAtomicSeesItsResult) {
    ONLY_IF(can.atomics != Rdma::none && can.get != Rdma::none);
    Window window(a->port, b->port, 16);
    store<std::uint64_t>(&window.bytes[8], 77);
    std::array<std::uint64_t, 2> words{};
    std::uint64_t earlier = 0;
    const std::span<std::byte> to = std::as_writable_bytes(std::span(words));
    for (std::uint64_t round = 0; round < 100; ++round) {
        Done done;
        a->port.atomic_then_get(*peer, {Atomic::Kind::fetch_add, 1}, *window.remote, 0, earlier, to,
                                0, done);
        wait(done);
        ASSERT_EQ(earlier, round);
        ASSERT_EQ(words, (std::array<std::uint64_t, 2>{round + 1, 77}));
    }
    Done never;
    EXPECT_THROW(a->port.atomic_then_get(*peer, {Atomic::Kind::fetch_add, 1}, *window.remote, 0,
                                         earlier, to, 1, never),
                 Error);
    linger();
    EXPECT_EQ(load<std::uint64_t>(window.bytes.data()), 100U);
}

TEST_P(Ports, AKeyThatIsReadFromTheTargetWorksWithoutItsHelp) {
    ONLY_IF(can.put == Rdma::hardware && can.get == Rdma::hardware);
    Window table(a->port, b->port, Exposure::max_key_size + 3);
    check_both(table, 0, 8);
    until("busy() to end", [&] { return !a->port.busy() && !b->port.busy(); });
    Bytes memory(5000);
    const Ref<Exposure> exposure = b->port.expose(memory.data(), memory.size(), Ordering::relaxed);
    const std::size_t size = exposure->key.size();
    ASSERT_LE(size, Exposure::max_key_size);
    fill(&table.bytes[3], exposure->key);

    b->paused = true;
    Bytes copy(size + 1);
    std::array<Done, 2> done;
    a->port.get(*peer, &copy[1], size, *table.remote, 3, done[0]);
    wait(done[0]);
    const Ref<RemoteMemory> remote = a->port.import(*peer, ByteView(copy).subspan(1));
    const Bytes data = pattern(memory.size(), 1);
    a->port.put(*peer, data.data(), data.size(), *remote, 0, done[1]);
    wait(done[1]);
    EXPECT_TRUE(memory == data);
}

TEST_P(Ports, EverythingFailsOnAnAbandonedPeer) {
    const Window window(a->port, b->port, 8);
    a->may_fail = true;
    a->port.abandon(*peer, {Status::peer_failed, 17, "silent"});
    a->port.abandon(*peer, {Status::peer_failed, 18, "again"});
    Done sent;
    sent.may_fail = true;
    send(*a, *peer, {}, &sent);
    wait(sent);
    EXPECT_EQ(sent.failure.code, 17);
    if (can.put != Rdma::none) {
        Done put;
        put.may_fail = true;
        a->port.put(*peer, window.bytes.data(), 8, *window.remote, 0, put);
        wait(put);
        EXPECT_EQ(put.failure.code, 17);
    }
    send(*a, a->to(*a), {});
    until("a message to another peer", [&] { return a->inbox.size() == 1; });
    ASSERT_EQ(a->failures.size(), 1U);
    EXPECT_EQ(a->failures[0].first, b->name);
    EXPECT_TRUE(b->inbox.empty());
}

ON_EVERY_TRANSPORT(Ports);

class PortFaults : public testing::Test, public Pair {
protected:
    void start(std::vector<Capabilities> devices, std::uint64_t seed = 1) {
        ports.clear();
        network = std::make_unique<chaos::Component>(
            chaos::Options{.seed = seed, .devices = std::move(devices)});
        open_pair(*network);
    }

    void TearDown() override {
        ports.clear();
        EXPECT_EQ(network->counts().violations, 0U);
        expect_nothing_left_behind();
    }

    /// Ports on interchangeable rails, of which `b` is yet to be opened.
    void start_on_rails(std::size_t rails, std::size_t local_rank = 0) {
        network = std::make_unique<chaos::Component>(chaos::Options{
            .devices = std::vector(rails, chaos::hardware_rdma), .interchangeable = true});
        a = &open(*network, {.local_rank = local_rank});
    }

    void add_peer(std::size_t local_rank = 0) {
        b = &open(*network, {.local_rank = local_rank});
        peer = &a->to(*b);
        can = a->port.capabilities(*peer);
    }

    const Setting copies{"farside_registration_cache", "false"};  // which has cases of its own
    std::unique_ptr<chaos::Component> network;
};

TEST_F(PortFaults, WhicheverPieceFailsTheTransferCompletesOnceWithItsError) {
    const Bytes data = pattern(40 * chaos::hardware_rdma.max_transfer, 1);
    for (const auto step : {chaos::Step::transfer_post, chaos::Step::transfer_completion}) {
        for (std::uint64_t nth = 1; nth <= 40; nth += 3) {
            start({chaos::hardware_rdma, chaos::hardware_rdma}, nth);
            Window window(a->port, b->port, data.size());
            check_put(window, 0, data);  // which registers the buffers that last
            const std::uint64_t regions = network->counts().regions;
            network->fail_at(step, nth);
            Done done;
            done.may_fail = true;
            done.then = [&] { EXPECT_EQ(network->counts().regions, regions) << "pieces remain"; };
            a->port.put(*peer, data.data(), data.size(), *window.remote, 0, done);
            wait(done);
            linger();
            EXPECT_EQ(done.failure.code, chaos::injected.code);
            EXPECT_FALSE(a->port.busy());
            check_both(window, 0, 100);
        }
    }
}

TEST_F(PortFaults, MemoryThatCannotBeRegisteredIsCopied) {
    for (std::uint64_t nth = 1; nth <= 4; ++nth) {
        start({chaos::hardware_rdma, chaos::hardware_rdma}, nth);
        Window window(a->port, b->port, 500000);
        network->fail_at(chaos::Step::registration, nth, UINT64_MAX);
        check_both(window, 1, 499999);
    }
}

TEST_F(PortFaults, SmallTransfersRegisterNothing) {
    start({chaos::hardware_rdma});
    Window window(a->port, b->port, 4096);
    const std::uint64_t before = network->calls(chaos::Step::registration);
    for (int round = 0; round < 20; ++round) check_both(window, 0, 4096);
    EXPECT_EQ(network->calls(chaos::Step::registration), before);
}

TEST_F(PortFaults, LargeTransfersRegisterOnceWhateverTheirMemory) {
    start({chaos::hardware_rdma});
    Bytes heap = pattern(1U << 20U, 1);
    Bytes owned = pattern(heap.size(), 2);
    Bytes exposed = pattern(heap.size(), 3);
    const Window window(a->port, b->port, heap.size());
    const Ref<Exposure> exposure = a->port.expose(exposed.data(), exposed.size());
    const auto registrations_for = [&](const Bytes& source) {
        const std::uint64_t before = network->calls(chaos::Step::registration);
        for (int round = 0; round < 20; ++round) check_put(window, 0, source);
        return network->calls(chaos::Step::registration) - before;
    };
    EXPECT_EQ(registrations_for(exposed), 0U);
    for (int life = 0; life < 2; ++life) {  // another block at the same address has other pages
        owned_memory::add(owned);
        EXPECT_EQ(registrations_for(owned), 1U);
        owned_memory::remove(owned.data());
    }
    EXPECT_EQ(registrations_for(heap), 1U) << "the buffers that it is copied through";
}

TEST_F(PortFaults, ACopiedOrInlinePutIsFreeAtOnceAndOneInPlaceBeforeItArrives) {
    Capabilities slow = chaos::inline_rdma;
    slow.put = Rdma::software;
    network = std::make_unique<chaos::Component>(chaos::Options{.calm = true, .devices = {slow}});
    open_pair(*network);
    Bytes exposed = pattern(100000, 1);
    const Ref<Exposure> exposure = a->port.expose(exposed.data(), exposed.size());
    const Bytes plain = pattern(exposed.size(), 1);
    const Window window(a->port, b->port, exposed.size());
    check_put(window, 0, ByteView(plain).first(slow.max_inline + 1));
    const std::uint64_t copied = a->port.traffic()[0].copied;
    check_put(window, 0, ByteView(plain).first(slow.max_inline));
    EXPECT_EQ(a->port.traffic()[0].copied, copied);

    b->paused = true;
    std::array<Done, 3> done;
    EXPECT_TRUE(a->port.put(*peer, plain.data(), 8, *window.remote, 0, done[0]));
    EXPECT_TRUE(a->port.put(*peer, plain.data(), plain.size(), *window.remote, 0, done[1]));
    EXPECT_FALSE(a->port.put(*peer, exposed.data(), exposed.size(), *window.remote, 0, done[2]));
    until("a local completion", [&] { return done[2].finished_locally; });
    EXPECT_TRUE(std::ranges::none_of(done, &Done::finished));
    b->paused = false;
    for (const Done& each : done) wait(each);
}

TEST_F(PortFaults, AnInlinePutThatFailsCompletesOnceWithItsError) {
    for (const auto step : {chaos::Step::transfer_post, chaos::Step::transfer_completion}) {
        network = std::make_unique<chaos::Component>(
            chaos::Options{.calm = true, .devices = {chaos::inline_rdma}});
        open_pair(*network);
        Window window(a->port, b->port, 8);
        check_both(window, 0, 8);
        network->fail_at(step, 1);
        Done done;
        done.may_fail = true;
        EXPECT_TRUE(a->port.put(*peer, pattern(8, 1).data(), 8, *window.remote, 0, done));
        wait(done);
        linger();
        EXPECT_EQ(done.failure.code, chaos::injected.code);
        EXPECT_FALSE(a->port.busy());
    }
}

TEST_F(PortFaults, OnlyARelaxedExposureIsRegisteredSo) {
    start({chaos::hardware_rdma});
    Bytes memory(8);
    b->port.expose(memory.data(), memory.size());
    EXPECT_EQ(network->counts().relaxed_registrations, 0U);
    b->port.expose(memory.data(), memory.size(), Ordering::relaxed);
    EXPECT_EQ(network->counts().relaxed_registrations, 1U);
}

TEST_F(PortFaults, BounceBuffersAreBoundedHoweverManyPeersStall) {
    Capabilities slow = chaos::hardware_rdma;
    slow.get = Rdma::software;
    start({slow});
    std::deque<Window> windows;
    std::deque<Done> done;
    Bytes got(8);
    const auto stall = [&](std::size_t peers) {
        for (; peers > 0; --peers) {
            TestPort& stalled = open(*network);
            Window& window = windows.emplace_back(a->port, stalled.port, got.size());
            for (int count = 0; count < 130; ++count) {
                a->port.get(a->to(stalled), got.data(), got.size(), *window.remote, 0,
                            done.emplace_back());
                if (count != 0) continue;
                wait(done.back());
                stalled.paused = true;
            }
        }
        linger();
    };
    stall(100);
    EXPECT_LE(network->counts().regions, windows.size() + 1024 / 4) << "four to a registration";
    Window window(a->port, b->port, 8);
    check_both(window, 0, 8);
    for (TestPort& each : ports) each.paused = false;
    for (const Done& each : done) wait(each);
}

TEST_F(PortFaults, RanksSpreadOverRailsAndBothEndsOfAPairAgree) {
    for (std::size_t rank = 0; rank < 4; ++rank) {
        ports.clear();
        start_on_rails(3, rank);
        add_peer(rank + 1);
        const std::string devices = a->port.devices(b->port.address());
        EXPECT_TRUE(devices.starts_with(concat("chaos", rank % 3))) << devices;
        EXPECT_EQ(b->port.devices(a->port.address()), devices);
        Window window(a->port, b->port, 300000);
        check_both(window, 0, 300000);
    }
}

TEST_F(PortFaults, ADeadRailIsFoundOnceAndPassedOverForLaterPeers) {
    using Clock = std::chrono::steady_clock;
    start_on_rails(2);
    network->cut_off(a->name, 0);
    testing::internal::CaptureStderr();
    Clock::time_point first_done;
    for (int peers = 0; peers < 30; ++peers) {
        add_peer();
        send(*a, *peer, {});
        Window window(a->port, b->port, 100000);
        check_both(window, 0, 100000);
        until("a message", [&] { return b->inbox.size() == 1; });
        if (peers == 0) first_done = Clock::now();
    }
    EXPECT_LT(Clock::now() - first_done, std::chrono::seconds(20)) << "2 s for each would be 58";
    EXPECT_NE(testing::internal::GetCapturedStderr().find("chaos0 does not lead"),
              std::string::npos);
    EXPECT_EQ(a->port.traffic()[0].bytes, 0U);

    // That rail was the one for atomics.
    EXPECT_EQ(a->port.capabilities(*peer).atomics, Rdma::none);
    add_peer();
    Window window(a->port, b->port, 8);
    std::uint64_t earlier = 0;
    Done done;
    done.may_fail = true;
    a->port.atomic(*peer, {Atomic::Kind::fetch_add, 1}, *window.remote, 0, earlier, done);
    wait(done);
    EXPECT_EQ(done.failure.status, Status::unsupported);
    check_both(window, 0, 8);
}

TEST_F(PortFaults, ARailThatOnlyOnePeerLacksServesTheNext) {
    start_on_rails(2);
    testing::internal::CaptureStderr();
    for (const bool is_cut : {true, false}) {
        add_peer();
        if (is_cut) network->cut_off(b->name, 1);
        Window window(a->port, b->port, 100000);
        check_both(window, 0, 100000);
        EXPECT_EQ(a->port.traffic()[1].bytes == 0, is_cut);
    }
    EXPECT_NE(testing::internal::GetCapturedStderr().find("chaos1 does not lead"),
              std::string::npos);
}

TEST_F(PortFaults, RailsShareATransferByTheirSpeeds) {
    Capabilities fast = chaos::software_rdma;
    Capabilities slow = fast;
    fast.speed = 100'000;
    slow.speed = 25'000;
    start({slow, fast});
    const Window window(a->port, b->port, 5'000'000);
    check_put(window, 0, pattern(window.bytes.size(), 1));
    EXPECT_NEAR(static_cast<double>(a->port.traffic()[0].bytes), 1e6, 1e5);
}

TEST_F(PortFaults, AFailedExposureLeavesNothingRegistered) {
    start({chaos::hardware_rdma, chaos::hardware_rdma});
    Bytes memory(8);
    network->fail_at(chaos::Step::registration, 2);
    EXPECT_THROW(b->port.expose(memory.data(), memory.size()), Error);
    EXPECT_EQ(network->counts().regions, 0U);
}

TEST_F(PortFaults, ALostMessageFailsItsPeerOnceAndEverySendCompletes) {
    for (const auto step : {chaos::Step::send_post, chaos::Step::send_completion}) {
        for (std::uint64_t nth = 1; nth <= 50; nth += 7) {
            start({chaos::messages_only}, nth);
            a->may_fail = true;
            network->fail_at(step, nth);
            std::vector<Done> done(100);
            for (Done& each : done) {
                each.may_fail = true;
                send(*a, *peer, {}, &each);
            }
            for (const Done& each : done) wait(each);
            linger();
            ASSERT_EQ(a->failures.size(), 1U);
            EXPECT_STREQ(a->failures[0].second.text, chaos::injected.text);
            const auto sent = [](const Done& each) { return !each.failure; };
            EXPECT_EQ(std::count_if(done.begin(), done.end(), sent), std::ssize(b->inbox));
        }
    }
}

TEST_F(PortFaults, ASilentPeerKeepsNobodyBusyOnceAbandoned) {
    start({chaos::software_rdma});
    Window window(a->port, b->port, 8);
    check_both(window, 0, 8);
    network->cut_off(b->name);
    Done held;
    a->port.get(*peer, window.bytes.data(), 8, *window.remote, 0, held);
    for (int count = 0; count < 100; ++count) send(*a, *peer, {});
    linger();
    EXPECT_TRUE(a->port.congested(*peer) && a->port.busy() && b->inbox.empty());

    a->may_fail = true;
    held.may_fail = true;
    a->port.abandon(*peer, {Status::peer_failed, 0, "silent"});
    until("busy() to end", [&] { return !a->port.busy(); });
    EXPECT_TRUE(held.failure);
    EXPECT_FALSE(a->port.congested(*peer));
}

TEST_F(PortFaults, DataTakesTheBestClassOfRailsAndConnectsOnlyWhenNeeded) {
    Capabilities data_only = chaos::hardware_rdma;
    data_only.max_message = 0;
    start({chaos::software_rdma, data_only, chaos::messages_only, data_only});
    EXPECT_EQ(a->port.devices(b->port.address()), "chaos0, chaos1, chaos3");
    EXPECT_EQ(can.put, Rdma::hardware);
    EXPECT_EQ(can.max_message, chaos::messages_only.max_message);
    EXPECT_EQ(network->counts().connections, 1U);

    Window window(a->port, b->port, 300000);
    check_both(window, 0, 300000);
    const std::vector<RailTraffic> traffic = a->port.traffic();
    EXPECT_EQ(traffic[0].bytes + traffic[2].bytes, 0U);
    EXPECT_GT(std::min(traffic[1].bytes, traffic[3].bytes), 250000U);
}

TEST_F(PortFaults, ADeviceThatWillNotOpenIsPassedOverUnlessItIsTheLast) {
    start({chaos::hardware_rdma, chaos::hardware_rdma});
    network->fail_at(chaos::Step::open, 1);
    b = &open(*network);
    peer = &a->to(*b);
    EXPECT_EQ(a->port.devices(b->port.address()), "chaos0");
    Window window(a->port, b->port, 300000);
    check_both(window, 0, 300000);

    network->fail_at(chaos::Step::open, 1, 2);
    try {
        open(*network);
        ADD_FAILURE() << "a port opened with no device";
    } catch (const Error& error) {
        EXPECT_NE(std::string(error.what()).find(chaos::injected.text), std::string::npos);
    }
}

TEST_F(PortFaults, AnotherNetworkIsOutOfReach) {
    start({chaos::messages_only});
    chaos::Component other;
    const Bytes address = open(other).port.address();
    EXPECT_FALSE(a->port.reaches(address));
    EXPECT_EQ(a->port.devices(address), "");
    EXPECT_THROW(a->port.connect(address), Error);
}

}  // namespace
}  // namespace farside::btl::test
