#pragma once

// What the chaos BTL's contexts share: the "wire" and the "adapters".

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "opal/system.hpp"
#include "test/btl/chaos.hpp"

namespace farside::btl::chaos {

class Adapter;

/// The way from one context to another.
struct Channel {
    std::shared_ptr<Adapter> origin;
    std::shared_ptr<Adapter> target;
    std::atomic<std::size_t> unread{0};
    std::atomic<bool> origin_waits{false};
    bool welcomed = false;  ///< the origin's alone
};

struct Packet {
    enum class Kind : std::uint8_t { hello, welcome, message, put, get, atomic, reply };

    Kind kind = Kind::message;
    std::shared_ptr<Channel> channel;  ///< null for an injected message
    std::uint64_t source = 0;
    std::uint8_t tag = 0;
    Bytes data;

    // For a transfer, and its reply.
    std::uint64_t key = 0;
    std::uint64_t offset = 0;
    std::size_t size = 0;
    Atomic operation{};
    Failure failure;

    // Only the origin follows these.
    std::byte* local = nullptr;  ///< null for a put whose source is in `data`
    Completion* done = nullptr;
    Fragment* fragment = nullptr;
    Endpoint* endpoint = nullptr;
};

/// The part of a context that other threads touch. It outlives the context, as an address does.
class Adapter {
public:
    Adapter(std::uint64_t context_name, const Capabilities& can, bool with_descriptor);

    void push(Packet packet);
    /// Makes the context look again, though nothing has arrived.
    void nudge();
    /// Appends what has arrived.
    void take(std::vector<Packet>& packets);
    /// False if there is work; otherwise the next push or nudge will signal the descriptor.
    bool arm();
    void close();

    std::uint64_t add_region(std::span<std::byte> memory);
    void remove_region(std::uint64_t key);
    /// Does a put, get or atomic on this adapter's memory, with `data` as its local side.
    Failure execute(const Packet& transfer, std::byte* data);

    const std::uint64_t name;
    const Capabilities capabilities;
    const Descriptor descriptor;
    std::atomic<bool> cut{false};
    std::atomic<bool> closed{false};

private:
    void signal();

    std::mutex mutex_;
    std::vector<Packet> inbox_;
    std::atomic<bool> stirred_{false};
    bool armed_ = false;
    std::unordered_map<std::uint64_t, std::span<std::byte>> regions_;
};

struct Address {
    std::uint64_t network;
    std::uint64_t adapter;
};

class Network {
public:
    explicit Network(Options chosen) : options(std::move(chosen)) {}

    Address add(std::shared_ptr<Adapter> adapter);
    /// Null if the address is malformed or foreign.
    std::shared_ptr<Adapter> find(ByteView address);
    std::vector<std::shared_ptr<Adapter>> named(std::uint64_t name);

    void plan(Step step, std::uint64_t nth, std::uint64_t count);
    [[nodiscard]] std::uint64_t calls(Step step) { return plan_of(step).calls; }
    /// Counts a call of `step`, and says whether it must fail.
    bool fails(Step step);

    void count(std::uint64_t Counts::*total, std::int64_t amount = 1) {
        __atomic_fetch_add(&(counts_.*total), amount, __ATOMIC_RELAXED);
    }
    [[nodiscard]] Counts counts();

    const Options options;

private:
    struct Plan {
        std::atomic<std::uint64_t> calls{0};
        std::atomic<std::uint64_t> first{0};
        std::atomic<std::uint64_t> count{0};
    };
    Plan& plan_of(Step step) { return plans_.at(static_cast<std::size_t>(step)); }

    const std::uint64_t id_ = random_word();
    std::mutex mutex_;
    std::vector<std::shared_ptr<Adapter>> adapters_;
    std::array<Plan, static_cast<std::size_t>(Step::transfer_completion) + 1> plans_;
    Counts counts_;
};

Ref<Context> open_context(std::shared_ptr<Network> network, const Capabilities& capabilities,
                          const ContextConfig& config);

}  // namespace farside::btl::chaos
