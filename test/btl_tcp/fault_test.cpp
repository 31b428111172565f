// Strangers, broken streams and scarce descriptors. Every port that is contacted belongs to a
// context that the test has opened on loopback.

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "btl_tcp/address.hpp"
#include "btl_tcp/wire.hpp"
#include "opal/system.hpp"
#include "test/btl/station.hpp"
#include "test/says.hpp"

namespace farside::btl::tcp {
namespace {

using namespace btl::test;

template <class... Parts>
Bytes joined(const Parts&... parts) {
    Bytes all;
    (all.insert(all.end(), bytes_of(parts).begin(), bytes_of(parts).end()), ...);
    return all;
}

Address::Identity identity_of(const Station& station) {
    return Address::decode(station->address()).value().identity;
}

/// A plain socket, connected to a station.
class Caller {
public:
    explicit Caller(const Station& station)
        : hello{identity_of(station).secret, random_word(), 77},
          socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
        const sockaddr_in place{
            AF_INET, htons(identity_of(station).port), {htonl(INADDR_LOOPBACK)}, {}};
        const int yes = 1;
        setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
        EXPECT_EQ(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place),
                  0);
    }

    void say(ByteView bytes) const {
        EXPECT_EQ(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL),
                  std::ssize(bytes));
    }

    /// Discards what has come.
    [[nodiscard]] bool is_cut_off() const {
        const ssize_t count = recv(socket_.get(), nullptr, 1024, MSG_DONTWAIT | MSG_TRUNC);
        return count == 0 || (count < 0 && errno != EAGAIN);
    }

    Hello hello;

private:
    Descriptor socket_;
};

class Tcp : public testing::Test {
protected:
    Station& open() { return stations.emplace_back(*device, stations.size()); }

    void until(const char* what, const std::function<bool()>& condition) {
        repeat_until(what, condition, [&] {
            unsigned events = 0;
            for (Station& station : stations) {
                if (station.context && !station.paused) events += station->progress();
            }
            return events > 0;
        });
    }

    void linger() {
        until("a few rounds", [rounds = 0]() mutable { return ++rounds > 20; });
    }

    Posted post(const std::function<Posted()>& operation) {
        Posted posted = Posted::try_again;
        until("a post", [&] { return (posted = operation()) != Posted::try_again; });
        return posted;
    }

    /// A new peer's message, and nothing else, arrives.
    void expect_to_work(Station& station) {
        const Station& caller = open();
        const Bytes payload = pattern(40, 1);
        ASSERT_NE(post([&] { return caller.send(caller->connect(station->address()), payload); }),
                  Posted::failed);
        until("the message", [&] { return !station.inbox.empty(); });
        EXPECT_EQ(station.inbox.size(), 1U);
        EXPECT_EQ(station.inbox.back().payload, payload);
    }

    /// Posts a put, far larger than a socket holds, to a target that then stands still.
    Station& start_long_put() {
        memory.resize(32U << 20U);
        source = pattern(memory.size(), 5);
        Station& origin = open();
        region = target->register_memory(memory.data(), memory.size(), Access::remote);
        Endpoint& peer = origin->connect(target->address());
        const Ref<RemoteKey> key = origin->import_key(peer, region->key);
        EXPECT_EQ(
            post([&] {
                return origin->put(peer, {source.data(), source.size()}, {key.get(), 0}, outcome);
            }),
            Posted::in_flight);
        until("its first bytes", [&] { return holds(memory.data(), ByteView(source).first(8)); });
        target.paused = true;
        linger();
        EXPECT_FALSE(outcome.ended());
        return origin;
    }

    void finish_long_put() {
        target.paused = false;
        until("the put", [&] { return outcome.ended(); });
        EXPECT_FALSE(outcome.failed());
        EXPECT_TRUE(memory == source);
    }

    const Setting loopback{"btl_tcp_if_include", "lo"};
    Ref<Device> device = load_component("tcp").discover({.single_node = true}).at(0);
    Bytes memory = Bytes(64);
    Bytes source;
    Outcome outcome;
    std::deque<Station> stations;
    Station& target = open();
    Ref<Region> region;
};

TEST_F(Tcp, AWrongSecretEndsTheCallBeforeAnythingElseIsRead) {
    const Caller caller(target);
    caller.say(joined(caller.hello.receivers_secret ^ 1U));
    until("the end of the call", [&] { return caller.is_cut_off(); });
    expect_to_work(target);
    EXPECT_TRUE(target.failures.empty());
}

TEST_F(Tcp, ACrowdOfStrangersKeepsNobodyOutAndIsNotKept) {
    std::deque<Caller> crowd;
    for (int count = 0; count < 100; ++count) {
        crowd.emplace_back(target).say(Bytes(1));
        linger();
    }
    expect_to_work(target);
    EXPECT_EQ(std::ranges::count_if(crowd, &Caller::is_cut_off), 100 - 15);
}

TEST_F(Tcp, FramesMayArriveAByteAtATime) {
    region = target->register_memory(memory.data(), memory.size(), Access::remote);
    const Caller caller(target);
    const std::uint64_t data = 0x0807060504030201;
    const Bytes stream = joined(caller.hello, Header{Kind::put, 0, 0, 5},
                                RemoteRange{load<std::uint64_t>(region->key.data()), 3}, data,
                                Header{Kind::message, 9, 0, 3}, data);
    for (const std::byte& byte : stream) {
        EXPECT_TRUE(target.inbox.empty());
        caller.say({&byte, 1});
        linger();
    }
    until("the message", [&] { return !target.inbox.empty(); });
    EXPECT_EQ(target.inbox[0].source, 77U);
    EXPECT_EQ(target.inbox[0].tag, 9);
    EXPECT_TRUE(std::ranges::equal(target.inbox[0].payload, bytes_of(data).first(3)));
    Bytes expected(memory.size());
    fill(&expected[3], bytes_of(data).first(5));
    EXPECT_EQ(memory, expected);
}

TEST_F(Tcp, AForgedFrameEndsItsConnectionAndTouchesNothing) {
    region = target->register_memory(memory.data(), memory.size(), Access::remote);
    const auto key = load<std::uint64_t>(region->key.data());
    const std::uint64_t data = UINT64_MAX;
    for (const Bytes& frame :
         {joined(Header{Kind::message, 0, 0, max_message + 1}),
          joined(Header{static_cast<Kind>(9), 0, 0, 0}), joined(Header{Kind::data, 0, 0, 8}, data),
          joined(Header{Kind::done, 0, 0, 1}),
          joined(Header{Kind::put, 0, 0, 8}, RemoteRange{key + 1, 0}, data),
          joined(Header{Kind::put, 0, 0, 8}, RemoteRange{key, 57}, data),
          joined(Header{Kind::put, 0, 0, 8}, RemoteRange{key, UINT64_MAX - 3}, data),
          joined(Header{Kind::get, 0, 0, 65}, RemoteRange{key, 0})}) {
        const Caller caller(target);
        caller.say(joined(caller.hello));
        caller.say(frame);
        until("the end of the call", [&] { return caller.is_cut_off(); });
    }
    EXPECT_EQ(memory, Bytes(64));
    expect_to_work(target);
}

TEST_F(Tcp, AFrameThatNeverEndsStallsNobodyElse) {
    const Caller caller(target);
    caller.say(joined(caller.hello, Header{Kind::message, 0, 0, 1000}));
    linger();
    expect_to_work(target);
}

TEST_F(Tcp, ShortWritesResumeWhereTheyStopped) {
    start_long_put();
    finish_long_put();
}

TEST_F(Tcp, AResetFailsWhatIsUnderWayAndIsReportedOnce) {
    const Bytes address = target->address();
    Station& origin = start_long_put();
    region = {};
    target.context = {};
    until("the failure", [&] { return outcome.ended(); });
    linger();
    EXPECT_TRUE(outcome.failed());
    EXPECT_EQ(origin.failures.size(), 1U);
    EXPECT_FALSE(origin->busy());
    EXPECT_EQ(origin.send(origin->connect(address), {}), Posted::failed);
}

TEST_F(Tcp, LendingToAPeerThatHasGoneRaisesNoSignal) {
    Station& origin = start_long_put();
    Endpoint& peer = origin->connect(target->address());
    const Ref<RemoteKey> key = origin->import_key(peer, region->key);
    finish_long_put();
    region = {};
    target.context = {};
    Outcome next;
    ASSERT_EQ(origin->put(peer, {source.data(), source.size()}, {key.get(), 0}, next),
              Posted::in_flight);
    until("the failure", [&] { return next.ended(); });
    EXPECT_TRUE(next.failed());
}

TEST_F(Tcp, MemoryThatIsClosedDuringAPutIsLeftAlone) {
    start_long_put();
    region = {};
    const Bytes before = memory;
    target.paused = false;
    until("the failure", [&] { return outcome.ended(); });
    EXPECT_TRUE(outcome.failed());
    EXPECT_TRUE(memory == before);
}

TEST_F(Tcp, ABellIsHeardWithoutProgress) {
    const Station& origin = open();
    EXPECT_FALSE(readable(target->bell_descriptor()));
    origin->ring(origin->connect(target->address()));
    target.paused = true;
    until("the bell", [&] { return readable(target->bell_descriptor()); });
}

TEST_F(Tcp, ItListensWithinOpenMpisPortRange) {
    const std::uint16_t taken = identity_of(target).port;
    const Setting first("btl_tcp_port_min_v4", concat(taken));
    const int next = identity_of(open()).port;
    EXPECT_TRUE(next > taken && next < taken + 100) << next;
    const Setting range("btl_tcp_port_range_v4", "1");
    EXPECT_SAYS(open(), "btl_tcp_port_min_v4");
}

/// Leaves this process no descriptor to open.
void use_up_descriptors(bool for_good) {
    rlimit limit{};
    ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = Descriptor(dup(0)).get();
    if (for_good) limit.rlim_max = limit.rlim_cur;
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

TEST_F(Tcp, TheSoftLimitOnOpenFilesIsRaised) {
    rlimit before{};
    ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
    expect_to_work(open());  // UBSan needs a pipe the first time that it checks a class
    use_up_descriptors(false);
    expect_to_work(target);
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
}

TEST_F(Tcp, WithNoDescriptorsForLendingALongPutIsCopied) {
    start_long_put();  // for UBSan, as above
    finish_long_put();
    Station& origin = open();
    Endpoint& peer = origin->connect(target->address());
    const Ref<RemoteKey> key = origin->import_key(peer, region->key);
    ASSERT_NE(post([&] { return origin.send(peer, {}); }), Posted::failed);
    until("the connection", [&] { return !target.inbox.empty(); });

    rlimit before{};
    ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
    use_up_descriptors(false);
    source = pattern(memory.size(), 6);
    Outcome next;
    EXPECT_EQ(origin->put(peer, {source.data(), source.size()}, {key.get(), 0}, next),
              Posted::in_flight);
    until("the put", [&] { return next.ended(); });
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
    EXPECT_FALSE(next.failed());
    EXPECT_TRUE(memory == source);
}

TEST_F(Tcp, TheHardLimitIsNamedAndLeavesNobodyWaiting) {
    const auto run_into_the_limit = [&] {
        const Station& origin = open();
        const Caller caller(target);
        use_up_descriptors(true);
        caller.say(joined(caller.hello));
        until("the caller to be turned away", [&] { return caller.is_cut_off(); });
        const Posted posted = origin.send(origin->connect(target->address()), {});
        if (posted == Posted::failed) std::cerr << origin->last_failure().text << '\n';
        _exit(0);
    };
    EXPECT_EXIT(run_into_the_limit(), testing::ExitedWithCode(0), "ulimit -Hn");
}

}  // namespace
}  // namespace farside::btl::tcp
