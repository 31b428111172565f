#include "test/btl/chaos_network.hpp"

#include <sys/eventfd.h>

#include <cerrno>

namespace farside::btl::chaos {
namespace {

class ChaosDevice final : public Device {
    OBJ_CLASS(ChaosDevice, Device);

public:
    ChaosDevice(std::shared_ptr<Network> network, std::size_t index)
        : network_(std::move(network)) {
        name = concat("chaos", index);
        capabilities = network_->options.devices[index];
        if (network_->options.interchangeable) {
            hardware = name;
            group = 1;
        }
    }

    Ref<Context> open(const ContextConfig& config) override {
        if (network_->fails(Step::open)) fail(injected.status, name, ": ", injected.text);
        return open_context(network_, capabilities, config);
    }

private:
    std::shared_ptr<Network> network_;
};

}  // namespace

Adapter::Adapter(std::uint64_t context_name, const Capabilities& can, bool with_descriptor)
    : name(context_name),
      capabilities(can),
      descriptor(with_descriptor ? eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) : -1) {
    if (with_descriptor && !descriptor) fail(Status::no_memory, "eventfd: ", errno_text(errno));
}

void Adapter::signal() {
    stirred_.store(true, std::memory_order_relaxed);
    if (std::exchange(armed_, false)) eventfd_write(descriptor.get(), 1);
}

void Adapter::push(Packet packet) {
    const std::lock_guard lock(mutex_);
    if (closed || cut) return;
    inbox_.push_back(std::move(packet));
    signal();
}

void Adapter::nudge() {
    const std::lock_guard lock(mutex_);
    signal();
}

void Adapter::take(std::vector<Packet>& packets) {
    if (!stirred_.load(std::memory_order_relaxed)) return;
    const std::lock_guard lock(mutex_);
    stirred_.store(false, std::memory_order_relaxed);
    for (Packet& packet : inbox_) packets.push_back(std::move(packet));
    inbox_.clear();
}

bool Adapter::arm() {
    const std::lock_guard lock(mutex_);
    if (stirred_) return false;
    if (descriptor) {
        eventfd_t earlier = 0;
        eventfd_read(descriptor.get(), &earlier);
        armed_ = true;
    }
    return true;
}

void Adapter::close() {
    std::vector<Packet> dropped;  // they own adapters, so they go after the lock
    const std::lock_guard lock(mutex_);
    closed = true;
    dropped.swap(inbox_);
}

std::uint64_t Adapter::add_region(std::span<std::byte> memory) {
    static std::atomic<std::uint64_t> last_key{0};  // so no key opens another adapter's region
    const std::lock_guard lock(mutex_);
    return regions_.emplace(++last_key, memory).first->first;
}

void Adapter::remove_region(std::uint64_t key) {
    const std::lock_guard lock(mutex_);
    regions_.erase(key);
}

Failure Adapter::execute(const Packet& transfer, std::byte* data) {
    const std::lock_guard lock(mutex_);
    const auto found = regions_.find(transfer.key);
    if (found == regions_.end()) return {Status::transport_failed, EACCES, "the key opens nothing"};
    const std::span<std::byte> region = found->second;
    if (transfer.offset > region.size() || transfer.size > region.size() - transfer.offset) {
        return {Status::transport_failed, ERANGE, "the transfer passes the end of its region"};
    }
    std::byte* const memory = region.data() + transfer.offset;
    const auto word_at = [](std::byte* at) {
        return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(at));
    };

    if (transfer.kind == Packet::Kind::put) {
        std::memmove(memory, data, transfer.size);
    } else if (transfer.kind == Packet::Kind::get) {
        // Like DMA, it reads whole words of a cache line that a CPU may be changing.
        const bool by_word = transfer.size <= cache_line &&
                             (reinterpret_cast<std::uintptr_t>(memory) | transfer.size) % 8 == 0;
        for (std::size_t at = 0; by_word && at < transfer.size; at += 8)
            store(data + at, word_at(memory + at).load());
        if (!by_word) std::memmove(data, memory, transfer.size);
    } else if (reinterpret_cast<std::uintptr_t>(memory) % sizeof(std::uint64_t) != 0) {
        return {Status::transport_failed, EINVAL, "the atomic's word is not aligned"};
    } else {
        // Atomic by this adapter's lock alone, as on hardware: not with the CPU, or another rail.
        const Atomic& operation = transfer.operation;
        const auto earlier = word_at(memory).load();
        if (operation.kind == Atomic::Kind::fetch_add) {
            word_at(memory) = earlier + operation.operand;
        } else if (earlier == operation.expected) {
            word_at(memory) = operation.operand;
        }
        store(data, earlier);
    }
    return {};
}

Address Network::add(std::shared_ptr<Adapter> adapter) {
    const std::lock_guard lock(mutex_);
    adapters_.push_back(std::move(adapter));
    return {id_, adapters_.size() - 1};
}

std::shared_ptr<Adapter> Network::find(ByteView address) {
    if (address.size() != sizeof(Address)) return nullptr;
    const auto [network, adapter] = load<Address>(address.data());
    const std::lock_guard lock(mutex_);
    return network == id_ && adapter < adapters_.size() ? adapters_[adapter] : nullptr;
}

std::vector<std::shared_ptr<Adapter>> Network::named(std::uint64_t name) {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<Adapter>> found;
    for (const auto& adapter : adapters_) {
        if (adapter->name == name && !adapter->closed) found.push_back(adapter);
    }
    return found;
}

void Network::plan(Step step, std::uint64_t nth, std::uint64_t count) {
    Plan& plan = plan_of(step);
    plan.count = 0;
    plan.first = plan.calls + nth;
    plan.count = count;
}

bool Network::fails(Step step) {
    // Relaxed, or a race detector would see every pair of contexts as synchronised.
    Plan& plan = plan_of(step);
    const std::uint64_t call = plan.calls.fetch_add(1, std::memory_order_relaxed) + 1;
    const std::uint64_t count = plan.count;
    const std::uint64_t first = plan.first;
    return call >= first && call - first < count;
}

Counts Network::counts() {
    Counts copy;
    for (const auto total :
         {&Counts::connections, &Counts::messages, &Counts::message_bytes, &Counts::puts,
          &Counts::gets, &Counts::atomics, &Counts::relaxed_registrations, &Counts::regions,
          &Counts::violations}) {
        copy.*total = __atomic_load_n(&(counts_.*total), __ATOMIC_RELAXED);
    }
    return copy;
}

Component::Component(const Options& options) : network_(std::make_shared<Network>(options)) {}

std::vector<Ref<Device>> Component::discover(const Query& /*query*/) {
    std::vector<Ref<Device>> devices;
    while (devices.size() < network_->options.devices.size()) {
        devices.emplace_back(make<ChaosDevice>(network_, devices.size()));
    }
    if (devices.empty()) fail(Status::unreachable, "chaos was given no device");
    return devices;
}

void Component::fail_at(Step step, std::uint64_t nth, std::uint64_t count) {
    network_->plan(step, nth, count);
}

std::uint64_t Component::calls(Step step) const { return network_->calls(step); }

void Component::cut_off(std::uint64_t name) {
    const auto adapters = network_->named(name);
    if (adapters.empty()) fail(Status::bad_argument, "no open context is called ", name);
    for (const auto& adapter : adapters) adapter->cut = true;
}

void Component::cut_off(std::uint64_t name, std::size_t rail) {
    network_->named(name).at(rail)->cut = true;
}

void Component::inject(std::uint64_t source, std::uint64_t target, std::uint8_t tag,
                       ByteView payload) {
    for (const auto& adapter : network_->named(target)) {
        if (adapter->capabilities.max_message == 0) continue;
        Packet packet;
        packet.source = source;
        packet.tag = tag;
        packet.data.assign(payload.begin(), payload.end());
        adapter->push(std::move(packet));
        return;
    }
    fail(Status::bad_argument, "no open context with messages is called ", target);
}

Counts Component::counts() const { return network_->counts(); }

}  // namespace farside::btl::chaos
