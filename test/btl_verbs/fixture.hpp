#pragma once

// What the cases for btl_verbs share.

#include <fstream>
#include <thread>

#include "test/btl/contexts.hpp"

namespace farside::btl::test {

using Tuning = std::map<std::string, std::string>;

inline std::size_t pinned_kibibytes() {
    std::ifstream status("/proc/self/status");
    std::size_t size = 0;
    for (std::string word; status >> word && word != "VmPin:";) {
    }
    EXPECT_TRUE(status >> size);
    return size;
}

/// A context that records the failures that it is told of.
struct Observer final : Receiver {
    explicit Observer(Device& device) : context(device.open({.name = 1, .receiver = this})) {}

    void on_message(std::uint64_t, std::uint8_t, ByteView) noexcept override {}
    void on_failure(Endpoint&, const Failure& failure) noexcept override {
        failures.push_back(failure);
    }

    Posted try_send(Endpoint& peer) const {
        Fragment& fragment = *context->allocate(8);
        fragment.length = 8;
        const Posted posted = context->send(peer, fragment);
        if (posted == Posted::try_again || posted == Posted::failed) context->release(fragment);
        return posted;
    }

    std::vector<Failure> failures;
    Ref<Context> context;
};

class VerbsContexts : public Contexts {
protected:
    void TearDown() override {
        observer.reset();
        Contexts::TearDown();
    }

    /// The device under test, found anew with these `btl_verbs_` parameters.
    Ref<Device> tuned(Tuning tuning) {
        tuning.try_emplace("if_include", GetParam().device->name);
        for (const auto& [name, value] : tuning) mca::set_parameter("btl_verbs_" + name, value);
        const std::shared_ptr<void> restore(nullptr, [&](void*) {
            for (const auto& entry : tuning) mca::set_parameter("btl_verbs_" + entry.first, {});
        });
        return transport.component->discover(transport.query).at(0);
    }

    Node& open_on(Device& device) { return nodes.emplace_back(device, nodes.size()); }

    void watch_until(const char* what, const std::function<bool()>& condition) {
        repeat_until(what, condition, [&] {
            polling = this;
            const bool worked = observer->context->progress() > 0;
            return poll_all() || worked;
        });
    }

    /// Connects the observer, and sends one message.
    Endpoint& connect_and_send(ByteView address) {
        Endpoint& peer = observer->context->connect(address);
        watch_until("a connection", [&] { return observer->try_send(peer) != Posted::try_again; });
        watch_until("an acknowledgement", [&] { return !observer->context->busy(); });
        return peer;
    }

    void expect_one_report_and_refusals(Endpoint& peer, Status status) {
        EXPECT_EQ(observer->try_send(peer), Posted::failed);
        EXPECT_EQ(observer->context->last_failure().status, status);
        watch_until("the report", [&] { return !observer->context->busy(); });
        EXPECT_EQ(observer->try_send(peer), Posted::failed);
        observer->context->progress();
        ASSERT_EQ(observer->failures.size(), 1U);
        EXPECT_EQ(observer->failures[0].status, status);
    }

    /// busy() doesn't count credits on their way, and Soft-RoCE needs a core to deliver them.
    void await_credits() {
        for (int silences = 0; silences < 20; silences = poll_all() ? 0 : silences + 1) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
    }

    /// How many messages of one size `from` can send while `to` stands still.
    std::size_t window(Node& from, Node& to, std::size_t size) {
        await_credits();
        const std::size_t before = to.inbox.size();
        std::size_t sent = 0;
        to.paused = true;
        for (; from.try_send(from.to(to), 0, pattern(size, sent)); ++sent) settle();
        to.paused = false;
        receive(to, before + sent);
        await_credits();
        return sent;
    }

    void exchange_one(Node& from, Node& to) {
        const std::size_t before = to.inbox.size();
        send(from, from.to(to), 0, pattern(40, before));
        receive(to, before + 1);
        EXPECT_EQ(to.inbox.back().payload, pattern(40, before));
    }

    std::optional<Observer> observer;
};

inline std::vector<DeviceChoice> verbs_devices() {
    std::vector<DeviceChoice> choices = all_devices();
    std::erase_if(choices, [](const auto& choice) { return choice.transport->name != "verbs"; });
    return choices;
}

}  // namespace farside::btl::test

#define ON_VERBS_DEVICES(Suite)                                           \
    GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Suite);                 \
    INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(verbs_devices()), \
                             [](const auto& choice) { return choice.param.label; })
