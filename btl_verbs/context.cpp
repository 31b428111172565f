#include "btl_verbs/context.hpp"

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>

#include "btl_verbs/events.hpp"
#include "opal/log.hpp"

namespace farside::btl::verbs {
namespace {

constexpr Failure too_long{Status::bad_argument, EMSGSIZE, "the message exceeds its fragment"};
constexpr Failure bad_size{Status::bad_argument, EMSGSIZE, "the transfer is empty or too long"};
constexpr Failure unregistered{Status::bad_argument, EFAULT, "the local memory is not registered"};
constexpr Failure outside{Status::out_of_range, ERANGE, "the access is outside the peer's region"};
constexpr Failure misaligned{Status::bad_argument, EINVAL, "the word is not aligned to 8 bytes"};
constexpr Failure recalled{Status::peer_failed, ECANCELED, "the peer was given up on"};

constexpr unsigned polls_per_event_check = 1U << 14U;

constexpr bool fits(std::uint64_t offset, std::uint64_t size, std::uint64_t room) noexcept {
    return offset <= room && size <= room - offset;
}

const RemoteSpan& span_of(RemoteAddress remote) noexcept {
    return static_cast<const RemoteKey*>(remote.key)->span;
}

Sleep lighter(Sleep one, Sleep other) noexcept {
    if (one == Sleep::not_now || other == Sleep::until_woken) return one;
    return other;
}

/// Contexts that were opened for a port that is yet to come, by device. A queue pair can't move
/// from one context to another, so nothing else keeps the earlier port from taking the adapter's
/// last.
struct Spares {
    static Spares& all() {
        static Spares& spares = *new Spares;  // a process may exit with its contexts open
        return spares;
    }

    Ref<Context> exchange(const std::string& device, Ref<Context> context) {
        const std::scoped_lock lock(mutex);
        return std::exchange(by_device[device], std::move(context));
    }

    std::mutex mutex;
    std::map<std::string, Ref<Context>> by_device;
};

}  // namespace

Ref<Context> Context::open(Device& device, const ContextConfig& config) {
    Ref<Context> context = Spares::all().exchange(device.name, {});
    if (!context) context = make<Context>(device);
    context->shared_.config = config;
    if (!device.settings().query.another_port_follows) return context;
    try {
        Spares::all().exchange(device.name, make<Context>(device));
        context->has_spare_ = true;
    } catch (const Error& error) {
        explain(Topic::btl, "verbs: ", device.name,
                " has no room for a second context: ", error.what());
    }
    return context;
}

Context::Context(Device& device) : shared_(device, *this, *this) {
    try {
        bell_ = std::make_unique<Bell>(device, *shared_.domain, shared_.private_memory,
                                       shared_.address.secret);
        shared_.address.bell_queue = bell_->queue_number();
    } catch (const Error& error) {
        explain(Topic::btl, "verbs: ", device.name, " has no bell: ", error.what());
    }
}

Context::~Context() {
    closing_ = true;
    for (auto& [secret, endpoint] : endpoints_) {
        shared_.completions.dispatch_only(shared_.datagrams.number());
        endpoint.say_goodbye();
    }
    if (has_spare_) Spares::all().exchange(shared_.device->name, {});
}

Bytes Context::address() const {
    const ByteView view = bytes_of(shared_.address);
    return {view.begin(), view.end()};
}

bool Context::reaches(ByteView address) const {
    return address.size() == sizeof(Address) &&
           shared_.device->reaches(load<Address>(address.data()));
}

btl::Endpoint& Context::connect(ByteView address) {
    if (!reaches(address)) {
        fail(Status::unreachable, "the address is not of a verbs context that ",
             shared_.device->name, " reaches");
    }
    return endpoint_for(load<Address>(address.data()));
}

Endpoint& Context::endpoint_for(const Address& peer) {
    return endpoints_.try_emplace(peer.secret, shared_, peer).first->second;
}

Fragment* Context::allocate(std::size_t size) {
    const Settings& settings = shared_.settings;
    if (size > settings.max_message) {
        fail(Status::bad_argument, "a message of ", size, " bytes exceeds btl_verbs_max_message, ",
             settings.max_message);
    }
    const std::size_t size_class = settings.class_of(size);
    SendFragment* fragment = shared_.sends[size_class].get();
    if (fragment) {
        fragment->capacity = settings.capacity(size_class);
        fragment->completion = nullptr;
    }
    return fragment;
}

void Context::release(Fragment& fragment) noexcept {
    static_cast<SendFragment&>(fragment).recycle();
}

template <class Post>
Posted Context::post(btl::Endpoint& peer, Post on_connection) noexcept {
    auto& endpoint = static_cast<Endpoint&>(peer);
    if (Connection* connection = endpoint.open_connection()) [[likely]]
        return on_connection(*connection);
    return endpoint.refuse_post() == Posted::failed ? refuse(endpoint.failure())
                                                    : Posted::try_again;
}

Posted Context::send(btl::Endpoint& peer, Fragment& fragment) noexcept {
    if (fragment.length > fragment.capacity) return refuse(too_long);
    return post(peer,
                [&](Connection& open) { return open.send(static_cast<SendFragment&>(fragment)); });
}

/// The library drops the flag where the kernel doesn't know it, and so do adapters that lack it.
unsigned Context::relaxation() const noexcept {
    return shared_.settings.relaxed_ordering ? IBV_ACCESS_RELAXED_ORDERING : 0;
}

Ref<btl::Region> Context::register_memory(std::byte* start, std::size_t size, Access access) {
    unsigned flags = 0;
    if (access == Access::local_write) flags = IBV_ACCESS_LOCAL_WRITE | relaxation();
    if (access == Access::remote) flags = shared_.device->remote_access();
    return make<Region>(*shared_.domain, start, size, flags);
}

Ref<btl::Region> Context::register_relaxed(std::byte* start, std::size_t size) {
    return make<Region>(*shared_.domain, start, size,
                        shared_.device->remote_access() | relaxation());
}

Ref<btl::RemoteKey> Context::import_key(btl::Endpoint& /*peer*/, ByteView key) {
    return make<RemoteKey>(key);
}

// The adapters check all this too, but they answer by ending the connection.
Failure Context::fault_in(LocalSpan local, RemoteAddress remote, bool needs_region) const noexcept {
    if (local.size == 0 || local.size > shared_.device->capabilities.max_transfer) return bad_size;
    if (local.region ? !fits(address_of(local.start) - address_of(local.region->start), local.size,
                             local.region->size)
                     : needs_region) {
        return unregistered;
    }
    return fits(remote.offset, local.size, span_of(remote).size) ? Failure{} : outside;
}

Posted Context::put(btl::Endpoint& peer, LocalSpan from, RemoteAddress to,
                    Completion& done) noexcept {
    if (const Failure fault = fault_in(from, to, from.size > shared_.settings.max_inline))
        return refuse(fault);
    return post(peer, [&](Connection& open) { return open.put(from, to, done); });
}

Posted Context::get(btl::Endpoint& peer, LocalSpan to, RemoteAddress from,
                    Completion& done) noexcept {
    if (const Failure fault = fault_in(to, from, true)) return refuse(fault);
    return post(peer, [&](Connection& open) { return open.get(to, from, done); });
}

Posted Context::atomic(btl::Endpoint& peer, const Atomic& operation, RemoteAddress word,
                       std::uint64_t& result, Completion& done) noexcept {
    if (shared_.device->capabilities.atomics == Rdma::none) {
        return btl::Context::atomic(peer, operation, word, result, done);
    }
    if (!fits(word.offset, sizeof result, span_of(word).size)) return refuse(outside);
    if ((span_of(word).address + word.offset) % sizeof result != 0) return refuse(misaligned);
    return post(peer, [&](Connection& open) { return open.atomic(operation, word, result, done); });
}

bool Context::is_alive(btl::Endpoint& peer, std::chrono::seconds /*silence*/) noexcept {
    return static_cast<Endpoint&>(peer).is_alive();
}

// A transfer may stand behind a message for which a stopped peer has no buffer.
void Context::recall(btl::Endpoint& peer) noexcept {
    shared_.batch.end();
    static_cast<Endpoint&>(peer).on_broken(recalled);
}

void Context::on_frame(std::uint32_t queue_number, std::size_t size_class,
                       ByteView frame) noexcept {
    const auto found = shared_.by_queue_number.find(queue_number);
    if (found != shared_.by_queue_number.end()) found->second->on_frame(size_class, frame);
}

void Context::on_receive_failed(std::uint32_t queue_number, const Failure& failure) noexcept {
    const auto found = shared_.by_queue_number.find(queue_number);
    if (found != shared_.by_queue_number.end()) found->second->on_broken(failure);
}

void Context::on_handshake(const Handshake& handshake) noexcept {
    if (closing_ || handshake.secret != shared_.address.secret ||
        !shared_.device->reaches(handshake.sender)) {
        return;
    }
    try {
        endpoint_for(handshake.sender).on_handshake(handshake);
    } catch (const std::bad_alloc&) {
        return;  // as if the datagram were lost: the peer will repeat it
    }
}

unsigned Context::progress() noexcept {
    if (shared_.batch.is_open()) shared_.batch.end();
    unsigned events = shared_.completions.dispatch();
    for (Connection* connection : shared_.with_ring) events += connection->poll_ring();
    if (!shared_.with_deferred_work.empty() || shared_.manager.has_waiters())
        events += do_deferred_work();
    if (++shared_.polls % polls_per_event_check == 0) report_events(shared_.device->adapter());
    return events;
}

unsigned Context::do_deferred_work() noexcept {
    unsigned reports = 0;
    // Work that is deferred again is for the next call.
    for (EndpointQueue due = std::exchange(shared_.with_deferred_work, {});
         Endpoint* endpoint = due.pop();) {
        reports += endpoint->do_deferred_work();
    }
    shared_.manager.grant();
    if (shared_.manager.has_waiters()) shared_.manager.make_room(Clock::now());
    return reports;
}

bool Context::busy() const noexcept { return shared_.unfinished + shared_.unreported > 0; }

Sleep Context::prepare_to_sleep() noexcept {
    shared_.batch.end();
    ++shared_.sleeps;
    report_events(shared_.device->adapter());
    Sleep sleep = shared_.completions.arm();
    for (Connection* connection : shared_.with_ring) {
        if (sleep != Sleep::not_now) sleep = lighter(sleep, connection->close_ring());
    }
    if (shared_.unreported > 0) return Sleep::not_now;
    const bool has_timed_work =
        !shared_.with_deferred_work.empty() || shared_.manager.has_waiters();
    return has_timed_work ? lighter(sleep, Sleep::briefly) : sleep;
}

int Context::wait_descriptor() const noexcept { return shared_.completions.descriptor(); }

void Context::ring(btl::Endpoint& peer) noexcept { static_cast<Endpoint&>(peer).ring(); }

int Context::bell_descriptor() const noexcept { return bell_ ? bell_->descriptor() : -1; }

}  // namespace farside::btl::verbs
