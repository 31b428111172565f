// The completion model on every transport; then, on the chaos BTL, its errors.

#include <future>
#include <thread>

#include "mca/completion/completion_port.hpp"
#include "test/btl/chaos.hpp"
#include "test/mca/ports.hpp"

namespace farside::btl::test {
namespace {

using namespace std::chrono_literals;

struct Side {
    Side(Component& component, const Query& query, std::uint64_t name)
        : port(component, query, name, queue) {}

    [[nodiscard]] std::uint64_t count(Event event) const { return port.counter(event).successes(); }
    [[nodiscard]] std::uint64_t errors(Event event) const { return port.counter(event).errors(); }

    CompletionQueue queue{16};
    CompletionPort port;
};

/// Two completion ports, `a` the origin and `b` the target.
class Sides {
protected:
    void open(Component& component, const Query& query = {}) {
        a = std::make_unique<Side>(component, query, 1);
        b = std::make_unique<Side>(component, query, 2);
        peer = &a->port.port().connect(b->port.port().address());
        can = a->port.port().capabilities(*peer);
        window = std::make_unique<Window>(a->port.port(), b->port.port(), data.size());
    }

    void until(const char* what, const std::function<bool()>& condition) {
        repeat_until(what, condition, [&] { return a->port.progress() + b->port.progress() > 0; });
    }

    void until_count(const Side& side, Event event, std::uint64_t count) {
        until("a count", [&] { return side.count(event) >= count; });
    }

    void settle() {
        int rounds = 0;
        until("busy() to end", [&] { return !a->port.busy() && ++rounds > 100; });
    }

    Entry next(Side& side) {
        until("an entry", [&] { return side.queue.size() > 0; });
        return side.queue.pop().value_or(Entry{});
    }

    static void posted(Posted result) { EXPECT_EQ(result, Posted::in_flight); }

    void write(ByteView from, const OperationFlags& flags) {
        posted(a->port.write(*peer, from, *window->remote, 0, flags));
    }

    const Bytes data = pattern(200000, 1);
    std::unique_ptr<Side> a;
    std::unique_ptr<Side> b;
    Peer* peer = nullptr;
    Capabilities can;
    std::unique_ptr<Window> window;
};

class Completions : public OnTransport, public Sides {
protected:
    void SetUp() override {
        ONLY_IF(has_messages());
        open(*transport.component, transport.query);
    }
};

TEST_P(Completions, ASuccessIsCountedButMakesAnEntryOnlyOnRequest) {
    Bytes buffer(2 * can.max_message);
    b->port.receive_into(buffer, {});
    const ByteView payload(data.data(), 40);
    for (int count = 0; count < 5; ++count) {
        posted(a->port.send(*peer, 9, payload, {.context = &buffer, .entry = count == 3}));
    }
    until_count(*b, Event::receive, 5);
    settle();
    EXPECT_EQ(a->count(Event::send), 5U);
    EXPECT_EQ(a->errors(Event::send) + b->errors(Event::receive), 0U);
    EXPECT_EQ(b->queue.size(), 0U);
    ASSERT_EQ(a->queue.size(), 1U);
    const Entry entry = next(*a);
    EXPECT_TRUE(entry.event == Event::send && entry.context == &buffer && !entry.failure);
    EXPECT_TRUE(entry.buffer == payload.data() && entry.length == 40 && entry.peer == 2);
}

TEST_P(Completions, ReceivesShareABufferUntilItsRelease) {
    const std::size_t count = 60;
    const auto payload = [&](std::size_t tag) { return ByteView(&data[tag], 31 * tag); };
    for (std::uint8_t tag = 0; tag < count; ++tag) posted(a->port.send(*peer, tag, payload(tag)));
    settle();
    EXPECT_EQ(b->count(Event::receive), 0U) << "messages wait for a buffer";

    Bytes buffer(can.max_message + 10000);
    b->port.receive_into(buffer, {.context = &buffer, .entry = true});
    std::set<std::uint8_t> tags;
    std::vector<Entry> held;
    std::size_t releases = 0;
    while (tags.size() < count) {
        const Entry entry = next(*b);
        ASSERT_TRUE(entry.context == &buffer && !entry.failure);
        if (entry.event == Event::receive) {
            ASSERT_TRUE(entry.peer == 1 && entry.length == payload(entry.tag).size());
            ASSERT_TRUE(tags.insert(entry.tag).second);
            held.push_back(entry);
        }
        for (const Entry& each : held) ASSERT_TRUE(holds(each.buffer, payload(each.tag)));
        if (entry.event == Event::buffer_released) {
            ASSERT_EQ(entry.buffer, buffer.data());
            ASSERT_GT(held.size(), 1U);
            held.clear();
            ++releases;
            b->port.receive_into(buffer, {.context = &buffer, .entry = true});
        }
    }
    EXPECT_GE(releases, 4U);
    EXPECT_EQ(b->count(Event::receive), count);
}

TEST_P(Completions, RemoteDataArrivesAfterAllOfItsWrite) {
    const ByteView from = can.put == Rdma::none ? ByteView() : ByteView(data);
    write(from, {.remote_data = 0xFEEDFACECAFEF00DU});
    const Entry entry = next(*b);
    EXPECT_TRUE(holds(window->bytes.data(), from));
    EXPECT_TRUE(entry.event == Event::remote_write && entry.peer == 1 && !entry.failure);
    EXPECT_EQ(entry.length, from.size());
    EXPECT_EQ(entry.data, 0xFEEDFACECAFEF00DU);
    settle();
    EXPECT_EQ(a->count(Event::write), 1U);
    EXPECT_EQ(b->count(Event::remote_write), 1U);
    EXPECT_EQ(a->queue.size() + b->queue.size() + b->count(Event::receive), 0U);
}

TEST_P(Completions, TheTargetCountsOnlyWhenAsked) {
    const std::size_t written = can.put == Rdma::none ? 0 : 100;
    Bytes got(can.get == Rdma::none ? 0 : data.size());
    for (int count = 0; count < 3; ++count)
        write({data.data(), written}, {.count_remotely = count > 0});
    settle();

    fill(window->bytes.data(), data);
    posted(a->port.read(*peer, got, *window->remote, 0, {.count_remotely = true}));
    until_count(*b, Event::remote_read, 1);
    fill(window->bytes.data(), Bytes(data.size()));  // the count says that it may be reused
    until_count(*b, Event::remote_write, 2);
    settle();
    EXPECT_TRUE(holds(data.data(), got));
    EXPECT_EQ(a->count(Event::write), 3U);
    EXPECT_EQ(a->count(Event::read), 1U);
    EXPECT_EQ(b->count(Event::remote_write), 2U);
    EXPECT_EQ(b->queue.size(), 0U);
}

TEST_P(Completions, AFetchingAtomicIsAReadAndAPlainOneAWrite) {
    ONLY_IF(can.atomics != Rdma::none);
    const Atomic add{Atomic::Kind::fetch_add, 5};
    std::uint64_t earlier = 0;
    posted(a->port.atomic(*peer, add, *window->remote, 0, nullptr, {.count_remotely = true}));
    posted(a->port.atomic(*peer, add, *window->remote, 0, &earlier, {.fence = true}));
    until_count(*a, Event::read, 1);
    until_count(*b, Event::remote_write, 1);
    EXPECT_EQ(earlier, 5U);
    EXPECT_EQ(a->count(Event::write), 1U);
    EXPECT_EQ(b->count(Event::remote_read), 0U);
}

TEST_P(Completions, AFencedOperationWaitsForTheEarlierOnes) {
    ONLY_IF(can.put != Rdma::none);
    Bytes buffer(2 * can.max_message);
    b->port.receive_into(buffer, {.entry = true});
    for (std::uint64_t round = 0; round < 5; ++round) {
        Bytes expected = pattern(data.size(), round);
        const Bytes first = expected;
        const ByteView second(&data[round * 8], 8);
        fill(&expected[data.size() - 8], second);
        write(first, {});
        posted(a->port.write(*peer, second, *window->remote, data.size() - 8, {.fence = true}));
        posted(a->port.send(*peer, 1, {}, {.fence = true}));
        EXPECT_EQ(next(*b).event, Event::receive);
        ASSERT_TRUE(window->bytes == expected);
    }
}

TEST_P(Completions, AFullQueueLosesNothing) {
    std::vector<char> marks(3000);
    for (char& mark : marks)
        write({}, {.context = &mark, .entry = true, .remote_data = &mark - marks.data()});
    until_count(*b, Event::remote_write, marks.size());
    settle();
    EXPECT_TRUE(a->queue.full() && b->queue.full());
    EXPECT_EQ(a->port.send(*peer, 1, {}, {.entry = true}), Posted::try_again);

    while (const auto entry = a->queue.pop()) ++*static_cast<char*>(entry->context);
    while (const auto entry = b->queue.pop()) ++marks.at(entry->data.value_or(SIZE_MAX));
    EXPECT_EQ(std::count(marks.begin(), marks.end(), 2), std::ssize(marks));
    posted(a->port.send(*peer, 1, {}, {.entry = true}));
    EXPECT_EQ(next(*a).event, Event::send);
}

TEST_P(Completions, AnErrorAlwaysMakesAnEntryAndCountsApartOnBothSides) {
    posted(
        a->port.write(*peer, data, *window->remote, 1, {.context = peer, .count_remotely = true}));
    const Status status = can.put == Rdma::none ? Status::unsupported : Status::out_of_range;
    const Entry local = next(*a);
    const Entry remote = next(*b);
    EXPECT_TRUE(local.event == Event::write && local.context == peer);
    EXPECT_TRUE(local.failure.status == status && remote.failure.status == status);
    EXPECT_TRUE(a->errors(Event::write) == 1 && b->errors(Event::remote_write) == 1);
    EXPECT_EQ(a->count(Event::write) + b->count(Event::remote_write), 0U);
    EXPECT_EQ(a->port.wait_for_count(Event::write, 1, 60s), Awaited::error);
    EXPECT_EQ(a->port.counter(Event::write).wait(1, 60s), Awaited::error);
}

TEST_P(Completions, AWaiterMakesProgressAndSleeps) {
    EXPECT_FALSE(b->port.wait_for_entry(2ms));
    EXPECT_EQ(b->port.wait_for_count(Event::remote_write, 1, 2ms), Awaited::timed_out);

    // A missed wake-up would hold a wait for its whole hour, and so fail by the script's timeout.
    auto target = std::async(std::launch::async, [&] {
        EXPECT_EQ(b->port.wait_for_count(Event::remote_write, 20, 1h), Awaited::reached);
        EXPECT_EQ(b->port.wait_for_entry(1h).value_or(Entry{}).data, 77U);
        while (a->count(Event::write) < 21) b->port.wait_for_count(Event::send, 1, 1ms);
    });
    for (std::uint64_t count = 1; count <= 21; ++count) {
        std::this_thread::sleep_for(1ms);
        write({data.data(), can.put == Rdma::none ? 0U : 8U},
              count < 21 ? OperationFlags{.count_remotely = true}
                         : OperationFlags{.remote_data = 77});
        EXPECT_EQ(a->port.wait_for_count(Event::write, count, 1h), Awaited::reached);
    }
    repeat_until(
        "the target", [&] { return target.wait_for(0s) == std::future_status::ready; },
        [&] { return a->port.progress() > 0; });
}

TEST_P(Completions, AWaiterSleepsWhileAnotherThreadMakesProgress) {
    const Counter& counter = b->port.counter(Event::remote_write);
    EXPECT_FALSE(b->queue.wait(1ms));
    EXPECT_EQ(counter.wait(1, 1ms), Awaited::timed_out);
    auto counted = std::async(std::launch::async, [&] { return counter.wait(2, 1h); });
    auto entry = std::async(std::launch::async, [&] { return b->queue.wait(1h); });
    std::this_thread::sleep_for(5ms);
    write({}, {.count_remotely = true});
    write({}, {.remote_data = 5});
    until_count(*b, Event::remote_write, 2);
    EXPECT_EQ(counted.get(), Awaited::reached);
    EXPECT_EQ(entry.get().value_or(Entry{}).data, 5U);
}

ON_EVERY_TRANSPORT(Completions);

class CompletionFaults : public testing::Test, public Sides {
protected:
    void SetUp() override { open(network); }

    chaos::Component network{{.devices = {chaos::hardware_rdma}}};
};

TEST_F(CompletionFaults, AnEntryHasTheLibrarysCodeAndText) {
    network.fail_at(chaos::Step::transfer_completion, 2);
    write(data, {.remote_data = 1});
    const Entry entry = next(*a);
    EXPECT_EQ(entry.failure.code, chaos::injected.code);
    EXPECT_STREQ(entry.failure.text, chaos::injected.text);
    EXPECT_EQ(next(*b).failure.code, chaos::injected.code);
}

TEST_F(CompletionFaults, ALostPeerFailsWhatWaitsBehindAFence) {
    network.fail_at(chaos::Step::send_completion, 1);
    posted(a->port.send(*peer, 1, {}));
    write(data, {.fence = true, .count_remotely = true});
    posted(a->port.send(*peer, 1, {}, {.fence = true}));
    until("errors", [&] { return a->queue.size() == 4; });
    EXPECT_EQ(a->errors(Event::send), 2U);
    EXPECT_EQ(a->errors(Event::write), 1U);
    EXPECT_EQ(a->errors(Event::receive), 1U);
}

TEST_F(CompletionFaults, NoFragmentIsAnErrorOfThatSendAlone) {
    network.fail_at(chaos::Step::allocation, 1);
    posted(a->port.send(*peer, 1, {}));
    posted(a->port.send(*peer, 1, {}));
    EXPECT_EQ(next(*a).failure.status, Status::no_memory);
    until_count(*a, Event::send, 1);
}

TEST_F(CompletionFaults, MalformedMessagesAreReceiveErrors) {
    Bytes buffer(can.max_message);
    b->port.receive_into(buffer, {});
    network.inject(1, 2, first_reserved_tag, Bytes(23));
    network.inject(1, 2, first_reserved_tag, Bytes(24, std::byte{0xFF}));
    network.inject(1, 2, UINT8_MAX, {});
    network.inject(1, 2, 1, Bytes(can.max_message + 1));
    until("errors", [&] { return b->errors(Event::receive) == 4; });
    EXPECT_EQ(b->count(Event::receive) + b->count(Event::remote_write), 0U);
}

TEST_F(CompletionFaults, MisuseThrows) {
    Bytes buffer(can.max_message + 1);
    EXPECT_THROW(posted(a->port.send(*peer, first_reserved_tag, {})), Error);
    EXPECT_THROW(posted(a->port.send(*peer, 1, buffer)), Error);
    EXPECT_THROW(posted(a->port.send(*peer, 1, {}, {.count_remotely = true})), Error);
    EXPECT_THROW(a->port.receive_into(std::span(buffer).first(64), {}), Error);
    EXPECT_THROW(a->port.receive_into(std::span(buffer).subspan(1), {}), Error);
    EXPECT_THROW(CompletionQueue(0), Error);
}

}  // namespace
}  // namespace farside::btl::test
