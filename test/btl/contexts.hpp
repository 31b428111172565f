#pragma once

// The fixture for cases on raw contexts: several in one process, polled in turn.

#include <deque>

#include "test/btl/harness.hpp"

namespace farside::btl::test {

class Node final : public Receiver {
public:
    Node(Device& device, std::uint64_t node_name)
        : name(node_name), context(device.open({.name = name, .receiver = this})) {}

    Context* operator->() const { return context.get(); }
    [[nodiscard]] Endpoint& to(const Node& peer) const { return context->connect(peer->address()); }

    /// Makes progress; a sleeper only when the context has said that it should.
    bool poll() {
        if (paused) return false;
        if (sleeper) {
            if (!asleep) asleep = context->prepare_to_sleep() == Sleep::until_woken;
            if (asleep && !readable(context->wait_descriptor())) return false;
            asleep = false;
        }
        ++polls;
        polling = this;
        const unsigned events = context->progress();
        polling = nullptr;
        return events > 0;
    }

    /// One attempt to send; false if it must be repeated.
    bool try_send(Endpoint& peer, std::uint8_t tag, ByteView payload, Done* done = nullptr) {
        asleep = false;
        Fragment* fragment = context->allocate(payload.size());
        if (!fragment) return false;
        EXPECT_GE(fragment->capacity, payload.size());
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(fragment->payload) % 8, 0U);
        EXPECT_EQ(fragment->completion, nullptr);
        fill(fragment->payload, payload);
        fragment->length = payload.size();
        fragment->tag = tag;
        fragment->completion = done;
        const Posted posted = context->send(peer, *fragment);
        EXPECT_NE(posted, Posted::failed) << context->last_failure().text;
        if (posted == Posted::try_again || posted == Posted::failed) context->release(*fragment);
        if (posted == Posted::done && done) done->finish();
        return posted != Posted::try_again;
    }

    void on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept override {
        EXPECT_EQ(polling, this) << "a message came outside its context's progress()";
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(payload.data()) % 8, 0U);
        inbox.push_back({source, tag, Bytes(payload.begin(), payload.end())});
        if (then) then(inbox.back());
    }

    void on_failure(Endpoint& /*peer*/, const Failure& failure) noexcept override {
        EXPECT_TRUE(may_fail) << "lost a peer: " << failure.text << " (" << failure.code << ")";
    }

    std::uint64_t name;
    std::vector<Message> inbox;
    std::function<void(const Message&)> then;
    bool may_fail = false;
    bool paused = false;
    bool sleeper = false;
    bool asleep = false;
    std::uint64_t polls = 0;
    Ref<Context> context;
};

struct DeviceChoice {
    const Transport* transport;
    Device* device;
    std::string label;
};

inline void PrintTo(const DeviceChoice& choice, std::ostream* out) { *out << choice.device->name; }

inline std::vector<DeviceChoice> all_devices() {
    std::vector<DeviceChoice> choices;
    for (const auto& transport : transports()) {
        for (const Ref<Device>& device : transport->devices) {
            choices.push_back({transport.get(), device.get(),
                               identifier(concat(device->name, "_", choices.size()))});
        }
    }
    return choices;
}

class Contexts : public testing::TestWithParam<DeviceChoice> {
protected:
    void TearDown() override {
        nodes.clear();
        expect_nothing_left_behind();
    }

    /// Names use all 64 bits.
    Node& open() { return nodes.emplace_back(*GetParam().device, ~(nodes.size() * 0x100000001U)); }

    bool poll_all() {
        bool worked = false;
        for (Node& node : nodes) worked |= node.poll();
        return worked;
    }

    void until(const char* what, const std::function<bool()>& condition) {
        repeat_until(what, condition, [&] { return poll_all(); });
    }

    /// Repeats `attempt` after each progress() of `node`.
    void retry(Node& node, const std::function<bool()>& attempt) {
        std::uint64_t tried_at = UINT64_MAX;
        until("the end of try_again",
              [&] { return std::exchange(tried_at, node.polls) != node.polls && attempt(); });
    }

    void send(Node& from, Endpoint& to, std::uint8_t tag, ByteView payload, Done* done = nullptr) {
        retry(from, [&] { return from.try_send(to, tag, payload, done); });
    }

    /// Waits until nobody is busy, and a little longer, so that a duplicate would show.
    void settle() {
        until("busy() to end", [&] {
            return std::none_of(nodes.begin(), nodes.end(),
                                [](const Node& node) { return node->busy(); });
        });
        for (int round = 0; round < 100; ++round) poll_all();
    }

    void receive(const Node& node, std::size_t count) {
        until("messages", [&] { return node.inbox.size() >= count; });
        settle();
        ASSERT_EQ(node.inbox.size(), count);
    }

    const Transport& transport = *GetParam().transport;
    const Capabilities& can = GetParam().device->capabilities;
    const Settings settings{transport};
    std::deque<Node> nodes;
};

}  // namespace farside::btl::test

#define ON_EVERY_DEVICE(Suite)                                          \
    INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(all_devices()), \
                             [](const auto& choice) { return choice.param.label; })
