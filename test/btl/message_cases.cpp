// The contract for connections, messages and sleeping.

#include <atomic>
#include <thread>

#include "test/btl/contexts.hpp"

namespace farside::btl::test {
namespace {

class Messages : public Contexts {
protected:
    void SetUp() override { ONLY_IF(can.max_message > 0); }

    /// Message `number` of a series: it starts with its number, and most are short.
    [[nodiscard]] Bytes numbered(std::uint64_t number) const {
        const std::size_t longest = number % 16 == 15 ? can.max_message : 300;
        Bytes payload = pattern(8 + number * 7919 % (longest - 7), number);
        store(payload.data(), number);
        return payload;
    }

    void expect_series(const Node& from, const Node& to, std::size_t count) const {
        std::vector<int> seen(count);
        for (const Message& message : to.inbox) {
            if (message.source != from.name) continue;
            ASSERT_GE(message.payload.size(), 8U);
            const auto number = load<std::uint64_t>(message.payload.data());
            ASSERT_LT(number, count);
            ASSERT_TRUE(message.payload == numbered(number)) << "message " << number;
            ++seen[number];
        }
        EXPECT_EQ(static_cast<std::size_t>(std::count(seen.begin(), seen.end(), 1)), count);
    }

    /// Every node sends a series to every node, itself included, all starting at once.
    void all_to_all(std::size_t count) {
        std::vector<std::pair<Node*, Endpoint*>> links;
        for (Node& from : nodes) {
            for (const Node& to : nodes) links.emplace_back(&from, &from.to(to));
        }
        std::vector<std::size_t> sent(links.size());
        until("sends", [&] {
            for (std::size_t link = 0; link < links.size(); ++link) {
                const auto [from, to] = links[link];
                while (sent[link] < count && from->try_send(*to, 1, numbered(sent[link]))) {
                    ++sent[link];
                }
            }
            return *std::min_element(sent.begin(), sent.end()) == count;
        });
        for (const Node& to : nodes) {
            receive(to, count * nodes.size());
            for (const Node& from : nodes) expect_series(from, to, count);
        }
    }
};

using Basics = Contexts;

TEST_P(Basics, CapabilitiesAreConsistent) {
    const bool transfers = can.put != Rdma::none || can.get != Rdma::none;
    EXPECT_FALSE(GetParam().device->name.empty());
    EXPECT_TRUE(can.max_message == 0 || can.max_message >= 4096);
    EXPECT_TRUE(can.max_message > 0 || transfers);
    EXPECT_TRUE(!transfers || can.max_transfer > 0);
}

TEST_P(Basics, AnAddressHasOneEndpoint) {
    const Node& a = open();
    const Node& b = open();
    EXPECT_EQ(a->address(), a->address());
    EXPECT_NE(a->address(), b->address());
    EXPECT_TRUE(a->reaches(b->address()));
    EXPECT_TRUE(a->reaches(a->address()));
    EXPECT_EQ(a.to(b).owner, nullptr);
    EXPECT_EQ(&a.to(b), &a.to(b));
    EXPECT_NE(&a.to(b), &a.to(a));
}

TEST_P(Basics, AStubOfAnAddressIsRefused) {
    const Node& a = open();
    const Bytes address = open()->address();
    for (const std::size_t size : {0, 3}) {
        const Bytes stub(address.data(), address.data() + size);
        EXPECT_FALSE(a->reaches(stub));
        EXPECT_THROW(a->connect(stub), Error);
    }
}

TEST_P(Basics, AnIdleContextGoesToSleep) {
    Node& a = open();
    const int descriptor = a->wait_descriptor();
    EXPECT_FALSE(a->busy());
    Sleep sleep = Sleep::not_now;
    until("leave to sleep", [&] {
        sleep = a->prepare_to_sleep();
        return sleep == Sleep::briefly || (sleep == Sleep::until_woken && !readable(descriptor));
    });
    EXPECT_TRUE(sleep == Sleep::briefly || descriptor >= 0);
    EXPECT_TRUE(sleep == Sleep::until_woken || !transport.expects("sleep"));
    EXPECT_EQ(a->wait_descriptor(), descriptor);
}

TEST_P(Messages, EverySizeArrivesThoughOnlyTheSenderConnects) {
    Node& a = open();
    Node& b = open();
    std::set<std::size_t> sizes{can.max_message - 1, can.max_message};
    for (std::size_t size = 0; size <= 600; ++size) sizes.insert(size);
    for (std::size_t power = 1024; power <= can.max_message; power *= 2) {
        for (std::size_t size = power - 40; size <= power + 8; size += 8) sizes.insert(size + 1);
        sizes.insert(power);
    }
    Endpoint& peer = a.to(b);
    for (const std::size_t size : sizes) {
        if (size > can.max_message) break;
        const Bytes payload = pattern(size, size);
        const auto tag = static_cast<std::uint8_t>(size);
        send(a, peer, tag, payload);
        until("a message", [&] { return !b.inbox.empty(); });
        ASSERT_EQ(b.inbox.size(), 1U);
        ASSERT_EQ(b.inbox[0].source, a.name);
        ASSERT_EQ(b.inbox[0].tag, tag);
        ASSERT_TRUE(b.inbox[0].payload == payload) << size << " bytes";
        b.inbox.clear();
    }
    receive(b, 0);
}

TEST_P(Messages, AFragmentMayCarryLessThanItHolds) {
    Node& a = open();
    Node& b = open();
    Fragment* fragment = a->allocate(can.max_message);
    ASSERT_NE(fragment, nullptr);
    fill(fragment->payload, pattern(can.max_message, 1));
    fragment->length = 5;
    retry(a, [&] { return a->send(a.to(b), *fragment) != Posted::try_again; });
    receive(b, 1);
    EXPECT_EQ(b.inbox.at(0).payload, pattern(5, 1));
}

TEST_P(Messages, ReleasedFragmentsComeBackClean) {
    const Node& a = open();
    Done unused;
    for (int round = 0; round < 20000; ++round) {
        Fragment* fragment = a->allocate(round % 2 == 0 ? 8 : can.max_message);
        ASSERT_NE(fragment, nullptr);
        ASSERT_EQ(fragment->completion, nullptr);
        fragment->completion = &unused;
        a->release(*fragment);
    }
    EXPECT_LT(Fragment::object_class().live.load(), 10000);
}

TEST_P(Messages, AContextReachesItself) {
    open();
    all_to_all(300);
}

TEST_P(Messages, PeersMayConnectAtTheSameMoment) {
    for (int node = 0; node < 4; ++node) open();
    all_to_all(3);
}

TEST_P(Messages, AFloodInBothDirectionsLosesNothing) {
    open();
    open();
    all_to_all(2500);
}

TEST_P(Messages, AStalledPeerPushesBackAndHoldsUpNobodyElse) {
    Node& a = open();
    Node& stalled = open();
    Node& other = open();
    Endpoint& peer = a.to(stalled);
    send(a, peer, 1, numbered(0));
    receive(stalled, 1);

    stalled.paused = true;
    std::size_t sent = 1;
    for (int refusals = 0; refusals < 200; poll_all()) {
        ASSERT_LT(sent, 500000U) << "no back-pressure";
        a.try_send(peer, 1, numbered(sent)) ? ++sent : ++refusals;
    }
    send(a, a.to(other), 2, pattern(can.max_message, 2));
    until("a message to another peer", [&] { return other.inbox.size() == 1; });

    stalled.paused = false;
    receive(stalled, sent);
    expect_series(a, stalled, sent);
}

TEST_P(Messages, CallbacksMayConnectAndReply) {
    Node& a = open();
    Node& b = open();
    const std::size_t count = 500;
    std::vector<Bytes> refused;
    b.then = [&](const Message& message) {
        if (!b.try_send(b.to(a), 2, message.payload)) refused.push_back(message.payload);
    };
    for (std::size_t number = 0; number < count; ++number) send(a, a.to(b), 1, numbered(number));
    until("requests", [&] { return b.inbox.size() == count; });
    for (const Bytes& reply : refused) send(b, b.to(a), 2, reply);
    receive(a, count);
    expect_series(b, a, count);
}

TEST_P(Messages, EachSendCompletesOnce) {
    Node& a = open();
    Node& b = open();
    std::vector<Done> done(400);
    for (std::size_t number = 0; number < done.size(); ++number) {
        send(a, a.to(b), 1, numbered(number), &done[number]);
    }
    receive(b, done.size());
    for (const Done& each : done) ASSERT_TRUE(each.finished);
}

TEST_P(Messages, ASenderThatIsNotBusyMayStop) {
    Node& a = open();
    Node& b = open();
    const std::size_t count = 100;
    for (std::size_t number = 0; number < count; ++number) send(a, a.to(b), 1, numbered(number));
    until("busy() to end", [&] { return !a->busy(); });
    a.paused = true;
    until("messages", [&] { return b.inbox.size() == count; });
    expect_series(a, b, count);
}

TEST_P(Messages, SleepersAreWokenByConnectionsMessagesAndRoom) {
    Node& a = open();
    Node& b = open();
    a.sleeper = b.sleeper = true;
    Endpoint& peer = a.to(b);
    for (std::size_t number = 0; number < 20; ++number) {
        for (int round = 0; round < 10; ++round) poll_all();
        Done done;
        send(a, peer, 1, numbered(number), &done);
        until("a wake-up", [&] { return b.inbox.size() > number && done.finished; });
    }
    const std::size_t count = 3000;
    for (std::size_t number = 20; number < count; ++number) {
        if (!a.try_send(peer, 1, numbered(number))) send(a, peer, 1, numbered(number));
    }
    receive(b, count);
    expect_series(a, b, count);
}

TEST_P(Messages, ContextsWorkInDifferentThreads) {
    const std::size_t count = 1000;
    for (int node = 0; node < 3; ++node) open();
    std::vector<Bytes> addresses;
    for (const Node& node : nodes) addresses.push_back(node->address());
    std::atomic<std::size_t> finished = 0;
    const auto run = [&](std::size_t index) {
        Node& node = nodes[index];
        const auto poll = [&] { return node.poll(); };
        Endpoint& next = node->connect(addresses[(index + 1) % nodes.size()]);
        for (std::size_t number = 0; number < count; ++number) {
            const Bytes payload = numbered(number);
            const auto sent = [&] { return node.try_send(next, 1, payload); };
            repeat_until("a send", sent, poll);
        }
        const auto received = [&] { return node.inbox.size() >= count; };
        repeat_until("messages", received, poll);
        ++finished;
        const auto all_finished = [&] { return finished == nodes.size(); };
        repeat_until("the other threads", all_finished, poll);
    };
    std::vector<std::thread> threads;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
        threads.emplace_back([&, index] { EXPECT_NO_THROW(run(index)); });
    }
    for (std::thread& thread : threads) thread.join();
    for (std::size_t index = 0; index < nodes.size(); ++index) {
        expect_series(nodes[index], nodes[(index + 1) % nodes.size()], count);
    }
}

TEST_P(Messages, AWrongSecretIsDropped) {
    ONLY_IF(transport.secret_at);
    Node& stranger = open();
    Node& known = open();
    Node& b = open();
    stranger.may_fail = true;
    Bytes address = b->address();
    address.at(transport.secret_at.value_or(0)) ^= std::byte{1};
    Endpoint& peer = stranger->connect(address);

    // The transport may refuse the connection or drop the message; honest traffic gives it time.
    for (std::size_t number = 0; number < 200; ++number) {
        if (Fragment* fragment = stranger->allocate(8)) {
            fragment->length = 0;
            const Posted posted = stranger->send(peer, *fragment);
            if (posted == Posted::try_again || posted == Posted::failed) {
                stranger->release(*fragment);
            }
        }
        send(known, known.to(b), 1, numbered(number));
        until("a message", [&] { return b.inbox.size() > number; });
    }
    for (const Message& message : b.inbox) ASSERT_EQ(message.source, known.name);
}

TEST_P(Messages, ClosingDropsUnfinishedSendsWithoutCallbacks) {
    std::vector<Done> done(200);
    Node& a = open();
    Node& b = open();
    send(a, a.to(b), 1, {});
    receive(b, 1);
    for (Done& each : done) a.try_send(a.to(b), 1, pattern(can.max_message, 1), &each);
    for (Done& each : done) each.then = [] { ADD_FAILURE() << "a callback from a destructor"; };
    nodes.clear();
}

ON_EVERY_DEVICE(Basics);
ON_EVERY_DEVICE(Messages);

}  // namespace
}  // namespace farside::btl::test
