// What the contract suite can't see: separate processes, their restrictions and their ends, and the
// corners of the ring.

#include <sys/uio.h>

#include <algorithm>
#include <list>

#include "btl_sm/inbox.hpp"
#include "btl_sm/ring.hpp"
#include "test/btl_sm/station.hpp"

namespace farside::btl::sm::test {
namespace {

constexpr std::size_t region_size = 3 * mib + 5;

/// Every length that is copied, and some that are referenced.
Bytes numbered_message(std::size_t number) {
    return pattern(number % 50 == 0 ? 32 * kib - number : number % 600, number);
}

/// Exposes memory, and polls, and so assists, until the origin is done.
void serve_region(const Line& origin, std::byte* start) {
    Station station;
    station.meet(origin);
    Ref<Region> region = station.context->register_memory(start, region_size, Access::remote);
    origin.send(region->key);
    station.poll_until([&] { return origin.is_signalled(); });
    EXPECT_TRUE(Bytes(start, start + region_size) == pattern(region_size, 0));
    region = {};
    origin.signal();
    origin.wait();
}

void serve_heap(const Line& origin) {
    Bytes memory(region_size);
    serve_region(origin, memory.data());
}

void use_region(Station& station, const Line& target) {
    const Ref<RemoteKey> key = station.context->import_key(*station.peer, target.receive());
    std::size_t seed = 0;
    for (int round = 0; round < 4; ++round) {
        for (const std::size_t size : {std::size_t{1}, 128 * kib, 200 * kib + 1, region_size}) {
            Bytes out = pattern(size, ++seed);
            Bytes back(size);
            EXPECT_EQ(station.put(out, *key, region_size - size), Status::ok);
            EXPECT_EQ(station.get(back, *key, region_size - size), Status::ok);
            EXPECT_TRUE(out == back) << size << " bytes";
        }
    }
    Bytes last = pattern(region_size, 0);
    EXPECT_EQ(station.put(last, *key, 0), Status::ok);
    EXPECT_EQ(station.put(last, *key, 1), Status::out_of_range);
    target.signal();
    target.wait();
    EXPECT_EQ(station.put(last, *key, 0), Status::out_of_range) << "the key is revoked";
    target.signal();
}

void meet_and_use_region(Child& target) {
    Station station;
    station.meet(target.line);
    use_region(station, target.line);
}

/// Yama, or a sandbox, may forbid even a parent to attach to its child.
bool system_allows_attach() {
    static char byte = 0;
    const Child child([](const Line& parent) {
        parent.send(bytes_of(getpid()));
        parent.wait();
    });
    const iovec place{&byte, 1};
    const bool allowed =
        process_vm_readv(child.line.receive<pid_t>(), &place, 1, &place, 1, 0) == 1;
    child.line.signal();
    return allowed;
}

/// How many short messages `sender` can send while nobody reads them.
std::size_t send_until_full(Station& sender) {
    std::size_t accepted = 0;
    while (sender.try_send(pattern(56, 0)) == Posted::done) ++accepted;
    return accepted;
}

/// Connects a station to itself, and keeps it busy until it has a ring, which is still unused.
void earn_ring(Station& station) {
    station.peer = &station.context->connect(station.context->address());
    for (int queue_entry = 0; queue_entry < 16; ++queue_entry) station.send({});
    station.poll();
    station.messages.clear();
}

TEST(Messages, SleepingProcessesFloodEachOther) {
    const auto flood = [](const Line& line) {
        constexpr std::size_t count = 3000;
        Station station;
        station.meet(line);
        for (std::size_t number = 0; number < count; ++number)
            station.send(numbered_message(number));
        station.sleep_until([&] { return station.messages.size() == count; });
        station.sleep_until([&] { return !station.context->busy(); });
        for (std::size_t number = 0; number < count; ++number) {
            ASSERT_TRUE(station.messages[number] == numbered_message(number)) << number;
        }
        EXPECT_TRUE(station.failures.empty());
    };
    in_pair(flood, [&](Child& child) { flood(child.line); });
}

TEST(Messages, NoWakeUpIsLost) {
    const auto rally = [](const Line& line) {
        Station station;
        station.meet(line);
        for (std::size_t round = 1; round <= 2000; ++round) {
            station.send(bytes_of(round));
            station.sleep_until([&] { return station.messages.size() >= round; });
        }
    };
    in_pair(rally, [&](Child& child) { rally(child.line); });
}

TEST(Messages, FiftySixBytesTakeOneLine) {
    in_child([] {
        Station station;
        earn_ring(station);
        EXPECT_EQ(send_until_full(station), Ring::lines - 1);
    });
}

TEST(Messages, OldPayloadNeverPassesForAHeader) {
    in_child([] {
        Station station;
        earn_ring(station);
        std::array<SlotHeader, Ring::max_body / sizeof(SlotHeader)> decoys{};
        decoys.fill({Ring::stamp(Ring::lines), 1, 0, SlotKind::copied});
        station.send(bytes_of(decoys));
        for (std::size_t sent = 1; sent < 2 * Ring::lines; ++sent) {
            station.poll();
            ASSERT_EQ(station.messages.size(), sent);
            station.send({});
        }
        EXPECT_TRUE(std::memcmp(station.messages.front().data(), &decoys, sizeof decoys) == 0);
    });
}

TEST(Messages, OnlySoManySendersGetARingAndTheRestShareTheMailbox) {
    in_child([] {
        Station receiver;
        std::list<Station> senders(Inbox::max_rings + 4);
        std::size_t with_ring = 0;
        const auto flood = [&](Station& sender) {
            sender.peer = &sender.context->connect(receiver.context->address());
            const std::size_t sent = send_until_full(sender);
            const bool has_ring = sent > SharedQueue::places;
            EXPECT_EQ(sender.context->prepare_to_sleep(),
                      has_ring ? Sleep::until_woken : Sleep::briefly);
            receiver.poll_until([&] { return receiver.messages.size() == sent; });
            receiver.messages.clear();
            sender.poll();
            return has_ring;
        };
        for (Station& sender : senders) with_ring += flood(sender) ? 1 : 0;
        EXPECT_EQ(with_ring, Inbox::max_rings);

        senders.pop_front();
        receiver.poll();
        EXPECT_TRUE(flood(senders.back())) << "a ring has become free";

        Station& ringless = *std::next(senders.rbegin());
        for (std::size_t number = 0; number < 600; ++number) {
            receiver.poll_until([&] {
                ringless.poll();
                return ringless.try_send(numbered_message(number)) == Posted::done;
            });
        }
        receiver.poll_until([&] { return receiver.messages.size() == 600; });
        for (std::size_t number = 0; number < 600; ++number)
            ASSERT_TRUE(receiver.messages[number] == numbered_message(number)) << number;
    });
}

TEST(Messages, OutliveTheirContextWhoseMemoryIsThenReused) {
    in_child([] {
        Station receiver;
        for (std::size_t round = 0; round < 100; ++round) {
            {
                Station sender;
                sender.peer = &sender.context->connect(receiver.context->address());
                sender.send(pattern(8, round));
                sender.send(pattern(20 * kib, round));
            }
            const Station successor;
            std::byte* block = arena().allocate(16 * kib);
            std::fill_n(block, 16 * kib, std::byte{0xEE});
            receiver.poll();
            ASSERT_TRUE(std::exchange(receiver.messages, {}) ==
                        (std::vector{pattern(8, round), pattern(20 * kib, round)}));
            arena().free(block);
        }
        EXPECT_LT(footprint().bytes, 2 * mib);
    });
}

TEST(Messages, OutliveTheirProcess) {
    in_pair(
        [](const Line& receiver) {
            Station station;
            station.meet(receiver);
            receiver.wait();
            station.send(pattern(8, 1));
            station.send(pattern(20 * kib, 2));
        },
        [](Child& sender) {
            Station station;
            station.meet(sender.line);
            sender.line.signal();
            sender.join();
            station.poll();
            EXPECT_TRUE(station.messages == (std::vector{pattern(8, 1), pattern(20 * kib, 2)}));
        });
}

TEST(Messages, KilledReceiverFailsWhatItWasLent) {
    in_pair(
        [](const Line& sender) {
            Station station;
            station.meet(sender);
            sender.wait();
        },
        [](Child& receiver) {
            Station station;
            station.meet(receiver.line);
            std::size_t referenced = 0;
            while (station.try_send(pattern(kib, 0), true) == Posted::in_flight) ++referenced;
            EXPECT_TRUE(station.context->busy());
            receiver.kill();
            while (station.failures.empty()) station.context->progress();
            EXPECT_EQ(station.failures, std::vector{Status::peer_failed});
            EXPECT_EQ(station.completions, std::vector(referenced, Status::peer_failed));
            EXPECT_EQ(station.try_send({}), Posted::failed);
            EXPECT_FALSE(station.context->busy());
        });
}

TEST(SingleCopy, ReachesAnotherProcessesHeap) {
    if (!system_allows_attach()) GTEST_SKIP() << "needs cross-memory attach";
    in_pair(serve_heap, meet_and_use_region);
}

TEST(SingleCopy, OriginMakesUpForATargetThatMayNotAttach) {
    if (!system_allows_attach()) GTEST_SKIP() << "needs cross-memory attach";
    in_pair(
        [](const Line& origin) {
            give_up_capabilities();
            serve_heap(origin);
        },
        [](Child& target) {
            prctl(PR_SET_DUMPABLE, 0);
            meet_and_use_region(target);
            prctl(PR_SET_DUMPABLE, 1);  // LeakSanitizer traces the process at its exit
        });
}

TEST(SingleCopy, ArenaMemoryNeedsNoAttach) {
    if (!system_allows_attach()) GTEST_SKIP() << "needs cross-memory attach";
    in_pair([](const Line& origin) { serve_region(origin, arena().allocate(region_size)); },
            [](Child& target) {
                Station station;
                station.meet(target.line);
                forbid({SYS_process_vm_readv, SYS_process_vm_writev});
                use_region(station, target.line);
            });
}

TEST(SingleCopy, IsNotOfferedInASandbox) {
    for (const std::uint32_t call : {SYS_process_vm_readv, SYS_process_vm_writev}) {
        in_child([&] {
            forbid({call});
            const Capabilities can = load_component("sm").discover({}).front()->capabilities;
            EXPECT_EQ(can.put, Rdma::none);
            EXPECT_EQ(can.get, Rdma::none);
        });
    }
}

TEST(SingleCopy, ThresholdIsBoundedUnlessTheUserSetsIt) {
    if (!system_allows_attach()) GTEST_SKIP() << "needs cross-memory attach";
    const auto threshold = [] {
        return load_component("sm").discover({}).front()->capabilities.rdma_threshold;
    };
    in_child([&] {
        EXPECT_GE(threshold(), 4 * kib);
        EXPECT_LE(threshold(), 16 * kib);
    });
    in_child([&] {
        mca::set_parameter("btl_sm_rdma_threshold", "100");
        EXPECT_EQ(threshold(), 100U);
    });
}

TEST(SingleCopy, UndumpableTargetLeavesMessages) {
    if (!system_allows_attach()) GTEST_SKIP() << "needs cross-memory attach";
    in_pair(
        [](const Line& origin) {
            prctl(PR_SET_DUMPABLE, 0);
            Station station;
            station.meet(origin);
            Bytes memory(kib);
            const auto region =
                station.context->register_memory(memory.data(), kib, Access::remote);
            origin.send(region->key);
            station.sleep_until([&] { return !station.messages.empty(); });
            EXPECT_TRUE(station.messages.front() == pattern(20 * kib, 0));
            prctl(PR_SET_DUMPABLE, 1);
        },
        [](Child& target) {
            give_up_capabilities();
            Station station;
            station.meet(target.line);
            error_of(Status::unsupported,
                     [&] { station.context->import_key(*station.peer, target.line.receive()); });
            station.send(pattern(20 * kib, 0));
            target.join();
        });
}

TEST(SingleCopy, KilledTargetFailsTheTransfer) {
    if (!system_allows_attach()) GTEST_SKIP() << "needs cross-memory attach";
    in_pair(serve_heap, [](Child& target) {
        Station station;
        station.meet(target.line);
        const auto key = station.context->import_key(*station.peer, target.line.receive());
        target.kill();
        Bytes data(mib);
        EXPECT_EQ(station.put(data, *key, 0), Status::peer_failed);
    });
}

}  // namespace
}  // namespace farside::btl::sm::test
