// What a transport makes of a peer in another process that is stopped, dead or cut off.
//
// Usage: peer-test [GoogleTest flags] COMPONENT MILLISECONDS
// It takes the first device that the environment's parameters leave. A peer stays stopped for
// MILLISECONDS, which should be more than the transport's own time limits. With CUT_LINK and
// MEND_LINK set to commands that drop all packets and stop doing so, it tests a cut link too.

#include <algorithm>
#include <tuple>

#include "opal/system.hpp"
#include "test/fabrics/other_process.hpp"

namespace farside::btl::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::string component;
std::chrono::milliseconds long_stop;
constexpr std::chrono::seconds silence{1};

std::optional<OtherProcess> shared_process;

/// One process serves case after case until it is ended, since a library takes long to start.
OtherProcess& other_process() {
    if (!shared_process || shared_process->has_ended()) shared_process.emplace(component);
    return *shared_process;
}

class Peers : public testing::Test {
protected:
    ~Peers() override { other.resume(); }

    void until(const char* what, const std::function<bool()>& condition) {
        repeat_until(what, condition, [&] { return station->progress() > 0 || usleep(500) != 0; });
    }

    void for_a_while(Clock::duration time, const std::function<void()>& step) {
        const auto end = Clock::now() + time;
        until("time to pass", [&] {
            step();
            return Clock::now() > end || HasFailure();
        });
    }

    /// Returns `try_again` only if `once`.
    Posted post(Outcome& outcome, const std::function<Posted()>& operation, bool once = false) {
        Posted posted = Posted::try_again;
        until("a post", [&] { return (posted = operation()) != Posted::try_again || once; });
        EXPECT_NE(posted, Posted::failed) << station->last_failure().text;
        if (posted == Posted::done) outcome.complete({});
        return posted;
    }

    /// Exchanges messages, where the device has any.
    void meet() {
        if (can.max_message == 0) return;
        station.inbox.clear();
        until("a send",
              [&] { return station.send(peer, station->address()) != Posted::try_again; });
        until("an answer", [&] { return !station.inbox.empty() && !station->busy(); });
    }

    /// As the engine does: sends while the peer is silent, and asks whether that can go on.
    bool ping_and_ask() {
        if (can.max_message != 0 && !pinged_) pinged_ = station.send(peer, {}) != Posted::try_again;
        if (Clock::now() < next_question_) return true;
        next_question_ = Clock::now() + 100ms;
        return station->is_alive(peer, silence);
    }

    void expect_loss_within(Clock::duration limit) {
        const auto start = Clock::now();
        until("the loss to show", [&] { return !ping_and_ask(); });
        EXPECT_LT(Clock::now() - start, limit);
    }

    [[nodiscard]] LocalSpan local(std::size_t offset, std::size_t size) const {
        return {buffer->start + offset, size, buffer.get()};
    }

    const Ref<Device> device = first_device(component);
    const Capabilities& can = device->capabilities;
    OtherProcess& other = other_process();
    Station station{*device, 1};
    Endpoint& peer = station->connect(other.address);
    const Ref<RemoteKey> key = station->import_key(peer, other.key);
    const Ref<Region> buffer = station->allocate_region(4096);

private:
    bool pinged_ = false;
    Clock::time_point next_question_;
};

TEST_F(Peers, AStoppedTargetHoldsUpExactlyWhatIsNotHardware) {
    meet();
    std::uint64_t earlier = 0;
    const RemoteAddress there{key.get(), 0};
    const std::vector<std::tuple<const char*, Rdma, std::function<Posted(Outcome&)>>> operations{
        {"put", can.put,
         [&](Outcome& done) { return station->put(peer, local(0, 8), there, done); }},
        {"get", can.get,
         [&](Outcome& done) { return station->get(peer, local(0, 8), there, done); }},
        {"fetch-and-add", can.atomics,
         [&](Outcome& done) {
             return station->atomic(peer, {Atomic::Kind::fetch_add, 1}, there, earlier, done);
         }},
        {"compare-and-swap", can.atomics, [&](Outcome& done) {
             return station->atomic(peer, {Atomic::Kind::compare_swap, 1}, there, earlier, done);
         }}};

    std::string report = concat(device->name, " with the target stopped:");
    for (const auto& [name, kind, start] : operations) {
        if (kind == Rdma::none) continue;
        Outcome outcome;
        const auto operation = [&, &start = start] { return start(outcome); };
        other.stop();
        const bool posted = post(outcome, operation, kind == Rdma::software) != Posted::try_again;
        if (kind == Rdma::hardware) until(name, [&] { return outcome.ended(); });
        if (kind == Rdma::software) for_a_while(100ms, [] {});
        EXPECT_EQ(outcome.ended(), kind == Rdma::hardware) << name;
        report += concat(" ", name, outcome.ended() ? " finishes;" : " waits;");

        other.resume();
        if (!posted) std::ignore = post(outcome, operation);
        until(name, [&] { return outcome.ended(); });
        EXPECT_FALSE(outcome.failed()) << name;
    }
    std::puts(report.c_str());
}

TEST_F(Peers, AGetSeesTheAtomicBeforeIt) {
    ONLY_IF(can.gets_follow_atomics);
    meet();
    for (int round = 0; round < 50; ++round) {
        Outcome added;
        Outcome read;
        std::uint64_t earlier = 0;
        std::ignore = post(added, [&] {
            return station->atomic(peer, {Atomic::Kind::fetch_add, 1}, {key.get(), 0}, earlier,
                                   added);
        });
        std::ignore = post(read, [&] {
            return station->get(peer, local(0, 8), {key.get(), 0}, read);
        });
        until("both", [&] { return added.ended() && read.ended(); });
        ASSERT_EQ(load<std::uint64_t>(buffer->start), earlier + 1);
    }
}

/// Spoils its source as soon as it is told that it may.
struct EagerPut final : Completion {
    void complete_locally() noexcept override {
        EXPECT_FALSE(std::exchange(local, true) || remote);
        std::memset(source.start, 0xEE, source.size);
    }
    void complete(const Failure& failure) noexcept override {
        EXPECT_FALSE(failure || std::exchange(remote, true));
    }

    LocalSpan source{};
    bool local = false;
    bool remote = false;
};

TEST_F(Peers, ABatchArrivesWholeThoughItsSourcesAreReusedEarly) {
    ONLY_IF(can.put != Rdma::none && can.get != Rdma::none);
    meet();
    const Bytes data = pattern(4096, 1);
    fill(buffer->start, data);
    std::array<EagerPut, 10> puts;
    station->begin_batch();
    // From 4 bytes to 2048: sent inline, copied, and in place.
    for (std::size_t size = 4; EagerPut & put : puts) {
        put.source = local(size, size);
        until("a post", [&] {
            const Posted posted = station->put(peer, put.source, {key.get(), size}, put);
            put.remote |= posted == Posted::done;
            return posted != Posted::try_again;
        });
        size *= 2;
    }
    station->end_batch();
    until("the puts", [&] { return std::ranges::all_of(puts, &EagerPut::remote); });

    Outcome read;
    std::ignore = post(read, [&] {
        return station->get(peer, local(0, 4096), {key.get(), 0}, read);
    });
    until("the get", [&] { return read.ended(); });
    EXPECT_TRUE(holds(buffer->start + 4, ByteView(data).subspan(4)));
}

TEST_F(Peers, APeerStoppedBeforeFirstContactIsAlive) {
    other.stop();
    for_a_while(long_stop, [&] { EXPECT_TRUE(ping_and_ask()); });
    other.resume();
    meet();
    EXPECT_TRUE(station.failures.empty());
}

TEST_F(Peers, AStoppedPeerIsAliveEvenOnceItsBuffersAreFull) {
    meet();
    other.stop();
    const Bytes payload = pattern(can.max_message, 1);
    for_a_while(long_stop, [&] {
        if (!payload.empty()) {
            EXPECT_NE(station.send(peer, payload), Posted::failed);
        }
        EXPECT_TRUE(ping_and_ask());
    });
    other.resume();
    meet();
    EXPECT_TRUE(station.failures.empty());
}

TEST_F(Peers, TheBellRingsAtThePeerAlone) {
    ONLY_IF(can.max_message != 0);
    const Station target(*device, 2);
    ASSERT_GE(target->bell_descriptor(), 0);
    EXPECT_FALSE(readable(target->bell_descriptor()));
    station->ring(station->connect(target->address()));
    until("the bell", [&] { return readable(target->bell_descriptor()); });
    EXPECT_FALSE(readable(station->bell_descriptor()));
    std::uint64_t ignored = 0;
    EXPECT_GE(read(target->bell_descriptor(), &ignored, sizeof ignored), 0);
    EXPECT_FALSE(readable(target->bell_descriptor()));
}

TEST_F(Peers, AnIdleContextSleeps) {
    meet();
    const auto wakes_in = [&](std::chrono::milliseconds time) {
        unsigned wakes = 0;
        for (const auto end = Clock::now() + time; Clock::now() < end; ++wakes) {
            station->progress();
            const Sleep sleep = station->prepare_to_sleep();
            pollfd event{.fd = station->wait_descriptor(), .events = POLLIN, .revents = 0};
            if (sleep != Sleep::not_now) poll(&event, 1, sleep == Sleep::briefly ? 1 : 100);
        }
        return wakes;
    };
    wakes_in(300ms);
    EXPECT_LE(wakes_in(300ms), 12U);
}

TEST_F(Peers, APeerThatDiedBeforeFirstContactIsNotAlive) {
    other.end();
    expect_loss_within(10s);
}

TEST_F(Peers, APeerThatDiesWhileStoppedIsNotAlive) {
    meet();
    other.stop();
    for_a_while(200ms, [&] { EXPECT_TRUE(ping_and_ask()); });
    other.end();
    expect_loss_within(30s);  // an adapter retries eight times
}

/// The peer is stopped throughout, so that only the link differs from the cases above.
class CutLink : public Peers {
protected:
    void SetUp() override { ONLY_IF(environment("CUT_LINK")); }
    void TearDown() override {
        if (IsSkipped()) return;
        run("MEND_LINK");
        other.end();
    }
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    static void run(const char* name) { ASSERT_EQ(std::system(environment(name)->c_str()), 0); }
};

TEST_F(CutLink, ShowsAtTheFirstQuestion) {
    ONLY_IF(device->name.starts_with("tcp") || device->name.starts_with("net"));
    meet();
    other.stop();
    run("CUT_LINK");
    ASSERT_NE(station.send(peer, {}), Posted::try_again);
    for_a_while(silence, [] {});
    EXPECT_TRUE(station->is_alive(peer, 100 * silence)) << "a short outage is no loss";
    EXPECT_FALSE(station->is_alive(peer, silence));
}

TEST_F(CutLink, ShowsAfterThePeerWasFoundAlive) {
    meet();
    other.stop();
    for_a_while(1s, [&] { EXPECT_TRUE(ping_and_ask()); });
    run("CUT_LINK");
    expect_loss_within(long_stop + 4s);
}

TEST_F(CutLink, ShowsAtFirstContact) {
    other.stop();
    run("CUT_LINK");
    expect_loss_within(long_stop + 4s);
}

}  // namespace
}  // namespace farside::btl::test

int main(int argc, char** argv) {
    using namespace farside::btl::test;
    OtherProcess::serve_if_asked(argc, argv);
    testing::InitGoogleTest(&argc, argv);
    if (argc != 3) {
        (void)std::fputs("Usage: peer-test [GoogleTest flags] COMPONENT MILLISECONDS\n", stderr);
        return 2;
    }
    component = argv[1];
    long_stop = std::chrono::milliseconds(std::stoi(argv[2]));
    const int result = RUN_ALL_TESTS();
    shared_process.reset();
    return result;
}
