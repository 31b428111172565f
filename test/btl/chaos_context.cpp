// An operation waits in its origin's outbox, then among its target's arrivals, and a reply waits
// among the origin's. Unless calm, each progress() takes a random part of each, in random order.

#include <algorithm>
#include <cerrno>
#include <set>

#include "test/btl/chaos_network.hpp"

namespace farside::btl::chaos {
namespace {

using Kind = Packet::Kind;

constexpr std::size_t max_unfinished = 128;
constexpr std::byte poison{0xA5};

class ChaosFragment final : public Fragment {
    OBJ_CLASS(ChaosFragment, Fragment);

public:
    explicit ChaosFragment(const Payload& memory) { payload = memory.data; }
};

class ChaosEndpoint final : public Endpoint {
    OBJ_CLASS(ChaosEndpoint, Endpoint);

public:
    std::shared_ptr<Channel> channel = std::make_shared<Channel>();
    bool greeted = false;
    std::multiset<Completion*> unfinished;  ///< transfers
    bool recalled = false;
    Failure failure;
};

class ChaosRegion final : public Region {
    OBJ_CLASS(ChaosRegion, Region);

public:
    ChaosRegion(Network& network, Adapter& home, std::span<std::byte> memory, Access granted)
        : adapter(home), access(granted), network_(network) {
        start = memory.data();
        size = memory.size();
        if (access == Access::remote) {
            key.resize(sizeof(std::uint64_t));
            store(key.data(), adapter.add_region(memory));
        }
        network_.count(&Counts::regions);
    }

    ~ChaosRegion() override {
        if (access == Access::remote) adapter.remove_region(load<std::uint64_t>(key.data()));
        network_.count(&Counts::regions, -1);
    }

    Adapter& adapter;
    const Access access;
    Bytes storage;  ///< if allocated

private:
    Network& network_;
};

class ChaosKey final : public RemoteKey {
    OBJ_CLASS(ChaosKey, RemoteKey);

public:
    ChaosKey(const Endpoint& owner, std::uint64_t number) : peer(owner), key(number) {}

    const Endpoint& peer;
    const std::uint64_t key;
};

class ChaosContext final : public Context {
    OBJ_CLASS(ChaosContext, Context);

public:
    ChaosContext(std::shared_ptr<Network> network, const Capabilities& can,
                 const ContextConfig& config)
        : network_(std::move(network)),
          options_(network_->options),
          can_(can),
          receiver_(*config.receiver),
          adapter_(std::make_shared<Adapter>(config.name, can, options_.wait_descriptor)),
          address_(network_->add(adapter_)),
          random_(options_.seed * 0xD1342543DE82EF95U + config.name),
          fragments_({.payload_size = can.max_message,
                      .chunk_items = 1,
                      .max_items = options_.max_fragments}) {}

    ~ChaosContext() override { adapter_->close(); }

    [[nodiscard]] Bytes address() const override {
        const ByteView bytes = bytes_of(address_);
        return {bytes.begin(), bytes.end()};
    }

    [[nodiscard]] bool reaches(ByteView address) const override {
        const std::shared_ptr<Adapter> target = network_->find(address);
        return target && (target->capabilities.max_message > 0) == (can_.max_message > 0) &&
               target->capabilities.put == can_.put && target->capabilities.get == can_.get;
    }

    Endpoint& connect(ByteView address) override {
        if (!reaches(address)) fail(Status::unreachable, "chaos can't reach that address");
        const std::shared_ptr<Adapter> target = network_->find(address);
        Ref<ChaosEndpoint>& endpoint = endpoints_[target.get()];
        if (!endpoint) {
            endpoint = make<ChaosEndpoint>();
            endpoint->channel->origin = adapter_;
            endpoint->channel->target = target;
            endpoint->channel->welcomed = options_.calm;
            network_->count(&Counts::connections);
        }
        return *endpoint;
    }

    Fragment* allocate(std::size_t size) override {
        if (size > can_.max_message)
            fail(violation("").status, "no fragment holds ", size, " bytes");
        if (network_->fails(Step::allocation)) fail(Status::no_memory, injected.text);
        if (fragments_.in_use() > 0 && refuses()) return nullptr;
        Fragment* fragment = fragments_.get();
        if (!fragment) return nullptr;
        fragment->capacity = one_in(2) ? size : can_.max_message;
        fragment->completion = nullptr;
        if (!options_.calm) std::fill_n(fragment->payload, size, poison);
        return fragment;
    }

    void release(Fragment& fragment) noexcept override { fragments_.put(fragment); }

    Posted send(Endpoint& peer, Fragment& fragment) noexcept override {
        auto& endpoint = static_cast<ChaosEndpoint&>(peer);
        if (fragment.length > fragment.capacity) {
            return refuse(violation("the message is longer than its fragment"));
        }
        if (endpoint.failure) return refuse(endpoint.failure);
        if (!ready(endpoint) || !has_room(*endpoint.channel)) return Posted::try_again;
        if (network_->fails(Step::send_post)) return refuse(injected);
        network_->count(&Counts::messages);
        network_->count(&Counts::message_bytes, static_cast<std::int64_t>(fragment.length));

        Packet packet = packet_to(endpoint, Kind::message);
        packet.fragment = &fragment;
        packet.done = fragment.completion;
        if (network_->fails(Step::send_completion)) packet.failure = injected;
        ++endpoint.channel->unread;
        if (packet.failure || !at_once()) return enqueue(std::move(packet));
        transmit_message(std::move(packet));
        return Posted::done;
    }

    Ref<Region> register_memory(std::byte* start, std::size_t size, Access access) override {
        if (!can_.registers_memory) return Context::register_memory(start, size, access);
        return new_region({start, size}, access);
    }

    Ref<Region> register_relaxed(std::byte* start, std::size_t size) override {
        network_->count(&Counts::relaxed_registrations);
        return Context::register_relaxed(start, size);
    }

    Ref<Region> allocate_region(std::size_t size) override {
        Bytes storage(size, poison);
        Ref<ChaosRegion> region = new_region(storage, Access::remote);
        region->storage = std::move(storage);
        return region;
    }

    Ref<RemoteKey> import_key(Endpoint& peer, ByteView key) override {
        if (key.size() != sizeof(std::uint64_t)) fail(Status::bad_argument, "not a chaos key");
        if (network_->fails(Step::import)) fail(injected.status, injected.text);
        return make<ChaosKey>(peer, load<std::uint64_t>(key.data()));
    }

    Posted put(Endpoint& peer, LocalSpan from, RemoteAddress to,
               Completion& done) noexcept override {
        return transfer(peer, Kind::put, from, to, {}, done);
    }

    Posted get(Endpoint& peer, LocalSpan to, RemoteAddress from,
               Completion& done) noexcept override {
        return transfer(peer, Kind::get, to, from, {}, done);
    }

    Posted atomic(Endpoint& peer, const Atomic& operation, RemoteAddress word,
                  std::uint64_t& result, Completion& done) noexcept override {
        return transfer(peer, Kind::atomic, {reinterpret_cast<std::byte*>(&result), sizeof result},
                        word, operation, done);
    }

    void recall(Endpoint& peer) noexcept override {
        static_cast<ChaosEndpoint&>(peer).recalled = true;
        recalled_.push_back(static_cast<ChaosEndpoint*>(&peer));
    }

    unsigned progress() noexcept override {
        if (std::exchange(in_progress_, true)) {
            violation("progress() within progress()");
            return 0;
        }
        adapter_->take(arrivals_);
        if (adapter_->cut) arrivals_.clear();
        unsigned events = 0;
        for (Packet& packet : some_of(outbox_)) events += depart(std::move(packet));
        for (Packet& packet : some_of(arrivals_)) events += arrive(std::move(packet));
        for (ChaosEndpoint* endpoint : std::exchange(recalled_, {})) {
            unfinished_ -= endpoint->unfinished.size();
            for (Completion* done : std::exchange(endpoint->unfinished, {}))
                done->complete(injected);
        }
        in_progress_ = false;
        return events;
    }

    [[nodiscard]] bool busy() const noexcept override { return unfinished_ > 0; }

    Sleep prepare_to_sleep() noexcept override {
        if (!outbox_.empty() || !arrivals_.empty() || !adapter_->arm()) return Sleep::not_now;
        return adapter_->descriptor ? Sleep::until_woken : Sleep::briefly;
    }

    [[nodiscard]] int wait_descriptor() const noexcept override {
        return adapter_->descriptor.get();
    }

private:
    std::uint64_t random_below(std::uint64_t bound) {
        std::uint64_t bits = random_ += 0x9E3779B97F4A7C15U;  // SplitMix64
        bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
        bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
        return (bits ^ (bits >> 31U)) % bound;
    }

    bool one_in(std::uint64_t odds) { return !options_.calm && random_below(odds) == 0; }
    bool at_once() { return options_.calm || one_in(3); }

    /// Says `try_again` for no reason, now and then.
    bool refuses() {
        if (!one_in(8)) return false;
        adapter_->nudge();
        return true;
    }

    std::vector<Packet> some_of(std::vector<Packet>& waiting) {
        std::vector<Packet> taken;
        if (options_.calm || waiting.empty()) return std::exchange(waiting, {});
        for (auto count = random_below(waiting.size() + 1); count > 0; --count) {
            std::swap(waiting[random_below(waiting.size())], waiting.back());
            taken.push_back(std::move(waiting.back()));
            waiting.pop_back();
        }
        return taken;
    }

    Failure violation(const char* text) {
        network_->count(&Counts::violations);
        return {Status::bad_argument, EINVAL, text};
    }

    Ref<ChaosRegion> new_region(std::span<std::byte> memory, Access access) {
        if (network_->fails(Step::registration)) fail(Status::no_memory, injected.text);
        return make<ChaosRegion>(*network_, *adapter_, memory, access);
    }

    Packet packet_to(ChaosEndpoint& endpoint, Kind kind) const {
        Packet packet;
        packet.kind = kind;
        packet.channel = endpoint.channel;
        packet.source = adapter_->name;
        packet.endpoint = &endpoint;
        return packet;
    }

    void emit(Adapter& to, Packet packet) const {
        if (!adapter_->cut) to.push(std::move(packet));
    }

    bool ready(ChaosEndpoint& endpoint) {
        if (endpoint.channel->welcomed) return !refuses();
        if (!std::exchange(endpoint.greeted, true)) {
            emit(*endpoint.channel->target, packet_to(endpoint, Kind::hello));
        }
        return false;
    }

    bool has_room(Channel& channel) const {
        if (channel.unread < options_.max_unread) return true;
        channel.origin_waits = true;
        return channel.unread < options_.max_unread;
    }

    Posted enqueue(Packet packet) {
        ++unfinished_;
        outbox_.push_back(std::move(packet));
        if (adapter_->descriptor) adapter_->nudge();
        return Posted::in_flight;
    }

    [[nodiscard]] Rdma support_for(Kind kind) const {
        if (kind == Kind::atomic) return can_.atomics;
        return kind == Kind::put ? can_.put : can_.get;
    }

    [[nodiscard]] bool covers(const LocalSpan& local, Kind kind) const {
        const auto* region = static_cast<const ChaosRegion*>(local.region);
        return region && &region->adapter == adapter_.get() && region->start <= local.start &&
               local.start + local.size <= region->start + region->size &&
               (kind == Kind::put || region->access != Access::local_read);
    }

    Posted transfer(Endpoint& peer, Kind kind, LocalSpan local, RemoteAddress remote,
                    const Atomic& operation, Completion& done) {
        auto& endpoint = static_cast<ChaosEndpoint&>(peer);
        const auto& key = static_cast<const ChaosKey&>(*remote.key);
        if (support_for(kind) == Rdma::none) return refuse(violation("the device can't do that"));
        if (&key.peer != &peer) return refuse(violation("the key is another endpoint's"));
        const bool is_inline = kind == Kind::put && local.size <= can_.max_inline;
        if (kind != Kind::atomic) {
            if (local.size == 0 || local.size > can_.max_transfer) {
                return refuse(violation("the size is not from 1 to max_transfer"));
            }
            if (can_.needs_local_region && !is_inline && !covers(local, kind)) {
                return refuse(violation("no region allows this use of the local memory"));
            }
        }
        if (endpoint.failure) return refuse(endpoint.failure);
        if (!ready(endpoint) || endpoint.unfinished.size() >= max_unfinished)
            return Posted::try_again;
        if (network_->fails(Step::transfer_post)) return refuse(injected);
        if (kind == Kind::atomic) {
            network_->count(&Counts::atomics);
        } else {
            network_->count(kind == Kind::put ? &Counts::puts : &Counts::gets);
        }

        Packet packet = packet_to(endpoint, kind);
        packet.key = key.key;
        packet.offset = remote.offset;
        packet.size = local.size;
        packet.operation = operation;
        packet.local = local.start;
        packet.done = &done;
        if (network_->fails(Step::transfer_completion)) packet.failure = injected;
        if (!packet.failure && goes_directly(packet) && at_once()) {
            const Failure failure = execute(*endpoint.channel->target, packet, packet.local);
            return failure ? refuse(failure) : Posted::done;
        }
        if (is_inline) {
            packet.data.assign(local.start, local.start + local.size);
            packet.local = nullptr;
        }
        endpoint.unfinished.insert(&done);
        return enqueue(std::move(packet));
    }

    [[nodiscard]] bool goes_directly(const Packet& transfer) const {
        return support_for(transfer.kind) == Rdma::hardware && !adapter_->cut &&
               !transfer.channel->target->cut;
    }

    Failure execute(Adapter& target, const Packet& transfer, std::byte* data) {
        const Failure failure = target.execute(transfer, data);
        if (failure) network_->count(&Counts::violations);
        return failure;
    }

    void transmit_message(Packet packet) {
        Fragment& fragment = *packet.fragment;
        packet.tag = fragment.tag;
        packet.data.assign(fragment.payload, fragment.payload + fragment.length);
        if (!options_.calm) std::fill_n(fragment.payload, fragment.length, poison);
        release(fragment);
        Adapter& target = *packet.channel->target;
        if (!packet.failure) emit(target, std::move(packet));
    }

    /// Local memory is read only now, as late as may be.
    unsigned depart(Packet packet) {
        Adapter& target = *packet.channel->target;
        if (packet.kind == Kind::message) {
            auto& endpoint = static_cast<ChaosEndpoint&>(*packet.endpoint);
            const Failure failure = packet.failure;
            Completion* const done = packet.done;
            transmit_message(std::move(packet));
            --unfinished_;
            if (failure && !std::exchange(endpoint.failure, failure)) {
                receiver_.on_failure(endpoint, failure);
            }
            if (done) done->complete(failure);
            return 1;
        }
        if (static_cast<ChaosEndpoint*>(packet.endpoint)->recalled) return 0;
        if (packet.failure) return finish_transfer(packet, packet.failure);
        if (goes_directly(packet))
            return finish_transfer(
                packet, execute(target, packet, packet.local ? packet.local : packet.data.data()));
        if (packet.kind == Kind::put && packet.local) {
            packet.data.assign(packet.local, packet.local + packet.size);
            if (at_once()) packet.done->complete_locally();
        }
        emit(target, std::move(packet));
        return 0;
    }

    unsigned finish_transfer(const Packet& packet, const Failure& failure) {
        --unfinished_;
        auto& unfinished = static_cast<ChaosEndpoint*>(packet.endpoint)->unfinished;
        unfinished.erase(unfinished.find(packet.done));
        packet.done->complete(failure);
        return 1;
    }

    unsigned arrive(Packet packet) {
        Channel* const channel = packet.channel.get();
        switch (packet.kind) {
            case Kind::message:
                if (channel) {
                    --channel->unread;
                    if (channel->origin_waits.exchange(false)) channel->origin->nudge();
                }
                receiver_.on_message(packet.source, packet.tag, packet.data);
                return 1;
            case Kind::hello: packet.kind = Kind::welcome; break;
            case Kind::welcome: channel->welcomed = true; return 0;
            case Kind::put:
            case Kind::get:
            case Kind::atomic:
                packet.data.resize(packet.size);
                packet.failure = execute(*adapter_, packet, packet.data.data());
                if (packet.kind == Kind::put || packet.failure) packet.data.clear();
                packet.kind = Kind::reply;
                break;
            case Kind::reply:
                if (static_cast<ChaosEndpoint*>(packet.endpoint)->recalled) return 0;
                std::copy(packet.data.begin(), packet.data.end(), packet.local);
                return finish_transfer(packet, packet.failure);
        }
        emit(*channel->origin, std::move(packet));
        return 0;
    }

    const std::shared_ptr<Network> network_;
    const Options& options_;
    const Capabilities can_;
    Receiver& receiver_;
    const std::shared_ptr<Adapter> adapter_;
    const Address address_;
    std::uint64_t random_;

    FreeList<ChaosFragment> fragments_;
    std::unordered_map<const Adapter*, Ref<ChaosEndpoint>> endpoints_;
    std::vector<ChaosEndpoint*> recalled_;
    std::vector<Packet> outbox_;
    std::vector<Packet> arrivals_;
    std::size_t unfinished_ = 0;
    bool in_progress_ = false;
};

}  // namespace

Ref<Context> open_context(std::shared_ptr<Network> network, const Capabilities& capabilities,
                          const ContextConfig& config) {
    return make<ChaosContext>(std::move(network), capabilities, config);
}

}  // namespace farside::btl::chaos
