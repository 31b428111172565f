// Connections that share a few queue pairs, and peers that stop or die. Part of btl-contract.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "opal/system.hpp"
#include "test/btl_verbs/fixture.hpp"
#include "test/btl_verbs/tap.hpp"

namespace farside::btl::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// One context's messages and atomics to another.
struct Stream {
    Node* from;
    Endpoint* to;
    Ref<RemoteKey> counter;
    std::uint64_t sent = 0;
    std::deque<Done> adds{};
    std::uint64_t earlier = 0;

    /// Posts a few more, and says whether that was all.
    bool advance(std::uint64_t total, std::size_t max_message) {
        for (int burst = 0; burst < 3 && sent < total; ++burst, ++sent) {
            Bytes payload = pattern(sent % 8 == 7 ? max_message : 40, sent);
            store(payload.data(), sent);
            if (!from->try_send(*to, 1, payload)) break;
        }
        if (adds.size() < sent &&
            (*from)->atomic(*to, {Atomic::Kind::fetch_add, 1}, {counter.get(), 0}, earlier,
                            adds.emplace_back()) != Posted::in_flight) {
            adds.pop_back();
        }
        return adds.size() == total;
    }
};

class VerbsConnections : public VerbsContexts {
protected:
    void TearDown() override {
        if (child_ > 0) kill_child();
        VerbsContexts::TearDown();
    }

    /// Every context sends to every one and adds to its counter, with keys imported beforehand.
    void all_pairs(Device& device, std::size_t count, std::uint64_t each) {
        std::vector<Ref<Region>> counters;
        while (nodes.size() < count) counters.push_back(open_on(device)->allocate_region(8));
        std::deque<Stream> streams;
        for (Node& from : nodes) {
            for (const Node& to : nodes) {
                streams.push_back(
                    {&from, &from.to(to), from->import_key(from.to(to), counters[to.name]->key)});
            }
        }
        until("all posts", [&] {
            bool is_over = true;
            for (Stream& stream : streams) is_over &= stream.advance(each, can.max_message);
            return is_over;
        });
        for (const Node& node : nodes) {
            receive(node, count * each);
            std::set<std::pair<std::uint64_t, std::uint64_t>> distinct;
            for (const Message& message : node.inbox) {
                const auto number = load<std::uint64_t>(message.payload.data());
                EXPECT_TRUE(holds(&message.payload[8],
                                  ByteView(pattern(message.payload.size(), number)).subspan(8)));
                distinct.emplace(message.source, number);
            }
            EXPECT_EQ(distinct.size(), count * each);
            EXPECT_EQ(load<std::uint64_t>(counters[node.name]->start), count * each);
        }
    }

    /// A context in another process, which makes progress until it is stopped.
    Bytes start_child() {
        std::array<int, 2> ends{};
        EXPECT_EQ(pipe(ends.data()), 0);
        const Descriptor from_child(ends[0]);
        child_ = fork();
        if (child_ == 0) {
            alarm(120);
            const Observer peer(*tuned({}));
            const Bytes address = peer.context->address();
            if (write(ends[1], address.data(), address.size()) < 0) _exit(1);
            for (;; sched_yield()) peer.context->progress();
        }
        close(ends[1]);
        Bytes address(sizeof(verbs::Address));
        EXPECT_GT(read(from_child.get(), address.data(), address.size()), 0);
        return address;
    }

    void stop_child() const {
        kill(child_, SIGSTOP);
        waitpid(child_, nullptr, WUNTRACED);
    }
    void resume_child() const { kill(child_, SIGCONT); }
    void kill_child() {
        kill(child_, SIGKILL);
        waitpid(std::exchange(child_, 0), nullptr, 0);
    }

    /// An observer whose adapter gives up on silence within about half a second.
    void open_observer() {
        observer.emplace(*tuned({{"ack_timeout", "14"}, {"max_queue_pairs", "1"}}));
    }

    void expect_alive(Endpoint& peer, const std::function<void()>& meanwhile) {
        const Clock::time_point end = Clock::now() + 1200ms;
        bool is_alive = true;
        watch_until("some time", [&] {
            meanwhile();
            is_alive = observer->context->is_alive(peer, 1000h);
            return !is_alive || Clock::now() > end;
        });
        EXPECT_TRUE(is_alive);
    }

    void expect_death_found(Endpoint& peer) {
        kill_child();
        watch_until("the death", [&] { return !observer->context->is_alive(peer, 0s); });
        expect_one_report_and_refusals(peer, Status::peer_failed);
    }

private:
    pid_t child_ = 0;
};

TEST_P(VerbsConnections, AllPairsShareOneQueuePairEachAndLoseNothing) {
    const Ref<Device> device =
        tuned({{"max_queue_pairs", "1"}, {"credits", "4"}, {"eager_threshold", "2"}});
    Tap tap(*device);
    std::set<std::array<std::uint64_t, 3>> connections;
    tap.on_datagram = [&](std::uint32_t, const verbs::Handshake& datagram) {
        if (datagram.stage == verbs::Handshake::Stage::connected) {
            connections.insert({datagram.sender.secret, datagram.secret, datagram.generation});
        }
    };
    all_pairs(*device, 4, 40);
    EXPECT_EQ(tap.queue_pairs.size(), 4U);
    EXPECT_GT(connections.size(), 16U) << "some pairs must have connected again";
}

TEST_P(VerbsConnections, LostLateAndRepeatedDatagramsHarmNothing) {
    for (const Tuning& tuning :
         {Tuning{{"max_queue_pairs", "2"}, {"credits", "4"}},
          Tuning{{"max_queue_pairs", "5"}, {"credits", "4"}, {"queue_pairs", "4"}}}) {
        nodes.clear();
        const Ref<Device> device = tuned(tuning);
        Tap tap(*device);
        std::mt19937 random(testing::UnitTest::GetInstance()->random_seed());
        std::map<std::uint32_t, std::vector<verbs::Handshake>> sent_to;
        tap.on_datagram = [&](std::uint32_t to, verbs::Handshake& datagram) {
            std::vector<verbs::Handshake>& sent = sent_to[to];
            sent.push_back(datagram);
            if (random() % 4 == 0)
                datagram =
                    sent[sent.size() - 1 - random() % std::min<std::size_t>(sent.size(), 12)];
            if (random() % 8 == 0) ++datagram.secret;
        };
        all_pairs(*device, 4, 24);
    }
}

TEST_P(VerbsConnections, TheLongestIdleIsClosedAndAStoppedPeerHoldsUpNobody) {
    Node& hub = open_on(*tuned({{"max_queue_pairs", "2"}}));
    Node& recent = open();
    Node& idle = open();
    Node& late = open();
    for (Node* peer : {&recent, &idle, &recent}) exchange_one(hub, *peer);
    await_credits();

    idle.paused = true;
    EXPECT_FALSE(hub.try_send(hub.to(late), 0, {}));
    hub.poll();
    EXPECT_FALSE(hub.try_send(hub.to(idle), 0, {})) << "it is being closed";
    EXPECT_TRUE(hub.try_send(hub.to(recent), 0, {}));

    exchange_one(hub, late);
    idle.paused = false;
    exchange_one(hub, idle);
}

TEST_P(VerbsConnections, PinnedMemoryDoesNotGrowWithThePeers) {
    const Ref<Device> device = tuned({{"max_queue_pairs", "2"}, {"credits", "2"}});
    Node& hub = open_on(*device);
    std::vector<std::size_t> pinned;
    for (int round = 0; round < 4; ++round) {
        for (int peers = 0; peers < 4; ++peers) exchange_one(hub, open_on(*device));
        while (nodes.size() > 1) nodes.pop_back();
        pinned.push_back(pinned_kibibytes());
    }
    EXPECT_EQ(pinned.back(), pinned.front());
}

TEST_P(VerbsConnections, APeerThatIsStoppedWithNoCreditsLeftIsAliveUntilItDies) {
    const Bytes address = start_child();
    open_observer();
    Endpoint& peer = connect_and_send(address);
    stop_child();
    expect_alive(peer, [&] {
        while (observer->try_send(peer) != Posted::try_again)
            ASSERT_TRUE(observer->failures.empty());
    });
    expect_death_found(peer);
}

TEST_P(VerbsConnections, APeerThatIsStoppedInAHandshakeOrACloseIsAliveUntilItDies) {
    const Bytes address = start_child();
    open_observer();
    stop_child();
    Endpoint& peer = observer->context->connect(address);
    expect_alive(peer, [&] { EXPECT_EQ(observer->try_send(peer), Posted::try_again); });
    resume_child();
    connect_and_send(address);

    stop_child();
    Endpoint& other = observer->context->connect(open()->address());
    expect_alive(peer, [&] { EXPECT_EQ(observer->try_send(other), Posted::try_again); });
    EXPECT_EQ(observer->try_send(peer), Posted::try_again) << "it is being closed";
    expect_death_found(peer);
    connect_and_send(nodes[0]->address());
}

ON_VERBS_DEVICES(VerbsConnections);

}  // namespace
}  // namespace farside::btl::test
