#pragma once

// The fixtures for cases on ports.

#include <deque>

#include "mca/port/port.hpp"
#include "test/btl/harness.hpp"
#include "test/btl/setting.hpp"

namespace farside::btl::test {

class TestPort final : public PortListener {
public:
    TestPort(Component& component, const Query& query, std::uint64_t port_name)
        : name(port_name), port(component, query, name, *this) {}

    Peer& to(const TestPort& other) { return port.connect(other.port.address()); }

    /// Makes progress; a sleeper only when the port has said that it should.
    bool poll() {
        if (paused) return false;
        if (sleeper) {
            if (!asleep) asleep = port.prepare_to_sleep() == Sleep::until_woken;
            const std::vector<int> descriptors = port.wait_descriptors();
            if (asleep && std::none_of(descriptors.begin(), descriptors.end(), readable))
                return false;
            asleep = false;
        }
        polling = this;
        const unsigned events = port.progress();
        polling = nullptr;
        return events > 0;
    }

    /// False if there is no fragment now.
    bool try_send(Peer& peer, ByteView payload, Done* done = nullptr) {
        asleep = false;
        Fragment* fragment = port.allocate(peer, payload.size());
        if (!fragment) return false;
        fill(fragment->payload, payload);
        fragment->length = payload.size();
        fragment->tag = 7;
        fragment->completion = done;
        port.send(peer, *fragment);
        return true;
    }

    void on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept override {
        EXPECT_EQ(polling, this) << "a message came outside its port's progress()";
        inbox.push_back({source, tag, Bytes(payload.begin(), payload.end())});
    }

    void on_peer_failed(std::uint64_t peer, const Failure& failure) noexcept override {
        EXPECT_EQ(polling, this) << "a failure came outside its port's progress()";
        EXPECT_TRUE(may_fail) << "lost a peer: " << failure.text << " (" << failure.code << ")";
        failures.emplace_back(peer, failure);
    }

    std::uint64_t name;
    std::vector<Message> inbox;
    std::vector<std::pair<std::uint64_t, Failure>> failures;
    bool may_fail = false;
    bool paused = false;
    bool sleeper = false;
    bool asleep = false;
    Port port;
};

/// Memory of one port, as another sees it.
struct Window {
    Window(Port& origin, Port& owner, std::size_t size)
        : bytes(size),
          exposure(owner.expose(bytes.data(), size)),
          remote(origin.import(origin.connect(owner.address()), exposure->key)) {}

    Bytes bytes;
    Ref<Exposure> exposure;
    Ref<RemoteMemory> remote;
};

/// Ports in one process, polled in turn.
class TestPorts {
protected:
    TestPort& open(Component& component, const Query& query = {}) {
        return ports.emplace_back(component, query, 100 + ports.size());
    }

    void until(const char* what, const std::function<bool()>& condition) {
        repeat_until(what, condition, [&] {
            bool worked = false;
            for (TestPort& each : ports) worked |= each.poll();
            return worked;
        });
    }

    void wait(const Done& done) {
        until("a completion", [&] { return done.finished; });
    }

    void send(TestPort& from, Peer& to, ByteView payload, Done* done = nullptr) {
        until("a fragment", [&] { return from.try_send(to, payload, done); });
    }

    /// Polls for long enough that a duplicate or a stray callback would show.
    void linger() {
        int rounds = 0;
        until("a few rounds", [&] { return ++rounds > 100; });
    }

    std::deque<TestPort> ports;
};

/// Two ports, `a` the origin and `b` the target.
class Pair : public TestPorts {
protected:
    void open_pair(Component& component, const Query& query = {}) {
        a = &open(component, query);
        b = &open(component, query);
        peer = &a->to(*b);
        can = a->port.capabilities(*peer);
    }

    void check_put(const Window& window, std::size_t offset, ByteView data) {
        Bytes expected = window.bytes;
        fill(&expected[offset], data);
        Done done;
        done.then = [&] { EXPECT_TRUE(window.bytes == expected) << data.size() << " bytes"; };
        a->asleep = false;
        a->port.put(*peer, data.data(), data.size(), *window.remote, offset, done);
        EXPECT_TRUE(a->port.busy());
        wait(done);
    }

    void check_get(Window& window, std::size_t offset, ByteView data) {
        fill(&window.bytes[offset], data);
        Bytes got(data.size() + 2);
        Bytes expected = got;
        fill(&expected[1], data);
        Done done;
        done.then = [&] { EXPECT_TRUE(got == expected) << data.size() << " bytes"; };
        a->asleep = false;
        a->port.get(*peer, &got[1], data.size(), *window.remote, offset, done);
        wait(done);
    }

    void check_both(Window& window, std::size_t offset, std::size_t size) {
        if (can.put != Rdma::none) check_put(window, offset, pattern(size, ++seed_));
        if (can.get != Rdma::none) check_get(window, offset, pattern(size, ++seed_));
    }

    [[nodiscard]] bool transfers() const { return can.put != Rdma::none || can.get != Rdma::none; }

    TestPort* a = nullptr;
    TestPort* b = nullptr;
    Peer* peer = nullptr;
    Capabilities can;

private:
    std::uint64_t seed_ = 0;
};

struct TransportChoice {
    const Transport* transport;
    std::string label;
};

inline void PrintTo(const TransportChoice& choice, std::ostream* out) { *out << choice.label; }

inline std::vector<TransportChoice> all_transports() {
    std::vector<TransportChoice> choices;
    for (const auto& transport : transports()) {
        choices.push_back(
            {transport.get(), identifier(concat(transport->name, "_", choices.size()))});
    }
    return choices;
}

/// For cases that use all of a transport's devices together.
class OnTransport : public testing::TestWithParam<TransportChoice> {
public:
    OnTransport() = default;
    OnTransport(const OnTransport&) = delete;
    OnTransport& operator=(const OnTransport&) = delete;
    ~OnTransport() override { expect_nothing_left_behind(); }

protected:
    [[nodiscard]] bool has_messages() const {
        return std::any_of(transport.devices.begin(), transport.devices.end(),
                           [](const auto& device) { return device->capabilities.max_message > 0; });
    }

    const Transport& transport = *GetParam().transport;
    const Settings settings{transport};
};

}  // namespace farside::btl::test

#define ON_EVERY_TRANSPORT(Suite)                                          \
    INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(all_transports()), \
                             [](const auto& choice) { return choice.param.label; })
