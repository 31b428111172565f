// What btl_verbs promises beyond the BTL contract. Part of btl-contract, for its verbs devices.

#include <infiniband/verbs.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "btl_verbs/connection/eager_slot.hpp"
#include "opal/system.hpp"
#include "test/btl_verbs/fixture.hpp"

namespace farside::btl::test {
namespace {

using Verbs = VerbsContexts;

/// Makes the locked-memory limit apply to this thread, root's too, for good.
void give_up_unlimited_locking() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> capabilities{};
    ASSERT_EQ(syscall(SYS_capget, &header, capabilities.data()), 0);
    capabilities[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
    ASSERT_EQ(syscall(SYS_capset, &header, capabilities.data()), 0);
}

void expect_error(const std::function<void()>& action, std::string_view words) {
    try {
        action();
        ADD_FAILURE() << "no error about " << words;
    } catch (const Error& error) {
        EXPECT_NE(std::string_view(error.what()).find(words), std::string::npos) << error.what();
    }
}

TEST_P(Verbs, ChoicesThatFindNothingSayWhy) {
    expect_error([&] { tuned({{"if_include", "absent0"}}); }, "btl_verbs_if_include");
    expect_error([&] { tuned({{"gid_index", "255"}}); }, "no GID 255");
    expect_error([&] { tuned({{"if_include", ""}}); }, "a job on one node");
    expect_error([&] { tuned({{"pkey", "0x1234"}}); }, "not in the partition");
    expect_error([&] { tuned({{"pkey", "blue"}}); }, "btl_verbs_pkey");
    EXPECT_FALSE(open()->reaches(open_on(*tuned({{"max_message", "9000"}}))->address()));
}

TEST_P(Verbs, AnEndWithOneQueuePairTalksToOneWithFour) {
    Node& narrow = open_on(*tuned({{"queue_pairs", "1"}, {"pkey", "0x7fff"}}));
    Node& ordinary = open();
    exchange_one(narrow, ordinary);
    exchange_one(ordinary, narrow);
    EXPECT_GT(window(ordinary, narrow, can.max_message), 0U);
    EXPECT_GT(window(narrow, ordinary, can.max_message), 0U);
}

TEST_P(Verbs, EachSizeClassHasItsCredits) {
    const Ref<Device> device = tuned({{"credits", "8"}, {"eager_peers", "0"}});
    Node& a = open_on(*device);
    Node& b = open_on(*device);
    exchange_one(a, b);
    EXPECT_EQ(window(a, b, can.max_message), 2U);
    EXPECT_EQ(window(a, b, 4096), 4U);
    EXPECT_EQ(window(a, b, 40), 8U);
}

TEST_P(Verbs, ARingOpensForABusyPeerAndClosesForSleep) {
    const Ref<Device> device =
        tuned({{"credits", "1"}, {"eager_threshold", "3"}, {"eager_slots", "2"}});
    Node& a = open_on(*device);
    Node& b = open_on(*device);
    for (int round = 0; round < 3; ++round) {
        for (int message = 0; message < 3; ++message) exchange_one(a, b);
        EXPECT_EQ(window(a, b, 40), 1U + 2U) << "one credit and two slots";

        // A slot is on its way, and its writer gives no further help.
        const std::size_t before = b.inbox.size();
        ASSERT_TRUE(a.try_send(a.to(b), 0, pattern(40, 0)));
        a.paused = b.sleeper = true;
        until("deep sleep", [&] { return b.asleep; });
        EXPECT_EQ(b.inbox.size(), before + 1);
        a.paused = false;
        receive(b, before + 1);

        EXPECT_EQ(window(a, b, 40), 1U) << "the ring is closed";
        b.sleeper = b.asleep = false;
    }
}

TEST_P(Verbs, ASlotCountsOnlyWhenEveryByteHasLanded) {
    const std::uint64_t secret = 7;
    for (const std::size_t size : {std::size_t{32}, std::size_t{77}, verbs::small_frame}) {
        Bytes earlier = pattern(verbs::ring_slot_size, 1);
        Bytes slot = pattern(verbs::ring_slot_size, 2);
        verbs::write_prefix(earlier.data(), 200, 1, secret);
        verbs::write_prefix(slot.data(), size, 33, secret);
        EXPECT_FALSE(verbs::arrived_frame(earlier.data(), 33, secret));
        EXPECT_EQ(verbs::arrived_frame(slot.data(), 33, secret).value_or(ByteView()).size(), size);
        for (std::size_t late = 0; late < verbs::filled_size(size); ++late) {
            std::swap(slot[late], earlier[late]);
            EXPECT_EQ(verbs::arrived_frame(slot.data(), 33, secret).has_value(),
                      slot[late] == earlier[late]);
            std::swap(slot[late], earlier[late]);
        }
    }
}

TEST_P(Verbs, ACrowdOutlastsLostHandshakesAndSharesBuffers) {
    const Ref<Device> device = tuned({{"credits", "2"}, {"buffered_peers", "1"}});
    const std::size_t crowd = 20;  // more than the datagram queue holds
    Node& hub = open_on(*device);
    hub.paused = true;
    for (std::size_t caller = 0; caller < crowd; ++caller) {
        Node& node = open_on(*device);
        EXPECT_FALSE(node.try_send(node.to(hub), 0, {}));
    }
    hub.paused = false;
    for (std::size_t caller = 1; caller <= crowd; ++caller) exchange_one(nodes[caller], hub);

    hub.inbox.clear();
    for (std::size_t caller = 1; caller <= crowd; ++caller) {
        EXPECT_TRUE(nodes[caller].try_send(nodes[caller].to(hub), 0, pattern(5000, caller)));
    }
    receive(hub, crowd);
    for (const Message& message : hub.inbox)
        EXPECT_TRUE(message.payload == pattern(5000, message.source));
}

TEST_P(Verbs, OnlyContactPinsMemory) {
    Node& a = open();
    Node& b = open();
    const std::size_t idle = pinned_kibibytes();
    (void)a.to(b);
    settle();
    EXPECT_EQ(pinned_kibibytes(), idle);
    exchange_one(a, b);
    EXPECT_GT(pinned_kibibytes(), idle);
    EXPECT_LT(pinned_kibibytes(), idle + 2 * 1024);
}

TEST_P(Verbs, TheLockedMemoryLimitIsNamedWithItsCure) {
    rlimit original{};
    ASSERT_EQ(getrlimit(RLIMIT_MEMLOCK, &original), 0);
    const auto run_into_the_limit = [&] {
        // The kernel lets a device be used only with the credentials that opened it.
        give_up_unlimited_locking();
        const Ref<Device> device = tuned({});
        Context& context = *observer.emplace(*device).context;
        context.release(*context.allocate(8));
        const rlimit tight{8192, original.rlim_max};
        ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &tight), 0);

        Bytes memory(1U << 20U);
        const auto expose = [&] {
            context.register_memory(memory.data(), memory.size(), Access::remote);
        };
        expect_error(expose, "locked-memory limit is 8 KiB");
        expect_error(expose, "ulimit -l unlimited");
        expect_error([&] { open_on(*device); }, "locked-memory limit");

        testing::internal::CaptureStderr();
        expect_one_report_and_refusals(context.connect(context.address()), Status::no_memory);
        EXPECT_NE(testing::internal::GetCapturedStderr().find("ulimit -l"), std::string::npos);
        observer.reset();
    };
    std::thread([&] { EXPECT_NO_THROW(run_into_the_limit()); }).join();
    EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &original), 0);
}

TEST_P(Verbs, BadTransfersAreRefusedAndARevokedKeyFails) {
    const Node& owner = open();
    Context& origin = *observer.emplace(*GetParam().device).context;
    Endpoint& peer = connect_and_send(owner->address());
    Bytes theirs(1024);
    Bytes mine = pattern(theirs.size(), 1);
    Ref<Region> exposed = owner->register_memory(theirs.data(), theirs.size(), Access::remote);
    const Ref<Region> local = origin.register_memory(mine.data(), mine.size(), Access::local_read);
    const Ref<RemoteKey> key = origin.import_key(peer, exposed->key);
    const LocalSpan all{mine.data(), mine.size(), local.get()};

    std::array<Done, 5> done;
    std::uint64_t word = 0;
    EXPECT_EQ(origin.put(peer, all, {key.get(), 1}, done[0]), Posted::failed);
    EXPECT_EQ(origin.last_failure().status, Status::out_of_range);
    EXPECT_EQ(origin.get(peer, all, {key.get(), UINT64_MAX}, done[0]), Posted::failed);
    EXPECT_EQ(origin.put(peer, {mine.data(), mine.size()}, {key.get(), 0}, done[0]),
              Posted::failed);
    EXPECT_EQ(origin.atomic(peer, {}, {key.get(), 4}, word, done[0]), Posted::failed);
    EXPECT_TRUE(observer->failures.empty());

    exposed = {};
    for (Done& each : done) {
        each.may_fail = true;
        ASSERT_EQ(origin.put(peer, all, {key.get(), 0}, each), Posted::in_flight);
    }
    watch_until("the failures", [&] { return done.back().finished; });
    for (const Done& each : done) {
        EXPECT_EQ(each.failure.code, IBV_WC_REM_ACCESS_ERR);
        EXPECT_STREQ(each.failure.text, "remote access error");
    }
    EXPECT_EQ(theirs, Bytes(mine.size()));
    expect_one_report_and_refusals(peer, Status::transport_failed);
}

TEST_P(Verbs, APeerThatLeavesIsAFailureOnlyIfNeededAgain) {
    const Node& leaver = open();
    observer.emplace(*GetParam().device);
    Endpoint& peer = connect_and_send(leaver->address());
    watch_until("the message", [&] { return !leaver.inbox.empty(); });
    watch_until("sleep",
                [&] { return observer->context->prepare_to_sleep() == Sleep::until_woken; });
    nodes.clear();
    until("the goodbye", [&] { return readable(observer->context->wait_descriptor()); });
    observer->context->progress();
    EXPECT_TRUE(observer->failures.empty());
    expect_one_report_and_refusals(peer, Status::peer_failed);
}

TEST_P(Verbs, AKilledPeerIsReported) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const Descriptor from_child(ends[0]);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        const Observer victim(*tuned({}));
        const Bytes address = victim.context->address();
        if (write(ends[1], address.data(), address.size()) < 0) _exit(1);
        for (;; sched_yield()) victim.context->progress();
    }
    close(ends[1]);
    ASSERT_GT(child, 0);
    Bytes address(sizeof(verbs::Address));
    ASSERT_GT(read(from_child.get(), address.data(), address.size()), 0);
    observer.emplace(*tuned({{"ack_timeout", "14"}}));
    Endpoint& peer = connect_and_send(address);

    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    for (int message = 0; message < 3; ++message) EXPECT_EQ(observer->try_send(peer), Posted::done);
    watch_until("the failure", [&] { return !observer->failures.empty(); });
    EXPECT_EQ(observer->failures[0].code, IBV_WC_RETRY_EXC_ERR);
    expect_one_report_and_refusals(peer, Status::peer_failed);
}

TEST_P(Verbs, ASilentPeerFailsAfterTheConnectTimeout) {
    open().paused = true;
    observer.emplace(*tuned({{"connect_timeout", "1"}}));
    Endpoint& peer = observer->context->connect(nodes[0]->address());
    EXPECT_EQ(observer->try_send(peer), Posted::try_again);
    watch_until("the timeout", [&] { return !observer->failures.empty(); });
    expect_one_report_and_refusals(peer, Status::unreachable);
}

ON_VERBS_DEVICES(Verbs);

}  // namespace
}  // namespace farside::btl::test
