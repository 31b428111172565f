#include "btl_verbs/context.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>

#include "btl_verbs/events.hpp"

namespace farside::btl::verbs {
namespace {

constexpr Failure too_long{Status::bad_argument, EMSGSIZE, "the message exceeds its fragment"};
constexpr Failure bad_size{Status::bad_argument, EMSGSIZE, "the transfer is empty or too long"};
constexpr Failure unregistered{Status::bad_argument, EFAULT, "the local memory is not registered"};
constexpr Failure outside{Status::out_of_range, ERANGE, "the access is outside the peer's region"};
constexpr Failure misaligned{Status::bad_argument, EINVAL, "the word is not aligned to 8 bytes"};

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

}  // namespace

Context::Context(Device& device, const ContextConfig& config)
    : shared_(device, config, *this, *this) {}

Context::~Context() {
    closing_ = true;
    for (auto& [secret, connection] : connections_) {
        shared_.completions.dispatch_only(shared_.datagrams.number());
        connection.say_goodbye();
    }
}

Bytes Context::address() const {
    const ByteView view = bytes_of(shared_.address);
    return {view.begin(), view.end()};
}

bool Context::reaches(ByteView address) const {
    return address.size() == sizeof(Address) &&
           shared_.device->reaches(load<Address>(address.data()));
}

Endpoint& Context::connect(ByteView address) {
    if (!reaches(address)) {
        fail(Status::unreachable, "the address is not of a verbs context that ",
             shared_.device->name, " reaches");
    }
    return connection_to(load<Address>(address.data()));
}

Connection& Context::connection_to(const Address& peer) {
    // While chores are being done, a connection may stand in the list twice.
    shared_.with_deferred_work.reserve(std::bit_ceil(2 * (connections_.size() + 1)));
    return connections_.try_emplace(peer.secret, shared_, peer).first->second;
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

Posted Context::send(Endpoint& peer, Fragment& fragment) noexcept {
    if (fragment.length > fragment.capacity) return refuse(too_long);
    auto& connection = static_cast<Connection&>(peer);
    return outcome(connection, connection.send(static_cast<SendFragment&>(fragment)));
}

Ref<btl::Region> Context::register_memory(std::byte* start, std::size_t size, Access access) {
    unsigned flags = 0;
    if (access == Access::local_write) flags = IBV_ACCESS_LOCAL_WRITE;
    if (access == Access::remote) flags = shared_.device->remote_access();
    return make<Region>(*shared_.domain, start, size, flags);
}

Ref<btl::RemoteKey> Context::import_key(Endpoint& /*peer*/, ByteView key) {
    return make<RemoteKey>(key);
}

// The adapters check all this too, but they answer by ending the connection.
Failure Context::fault_in(LocalSpan local, RemoteAddress remote) const noexcept {
    if (local.size == 0 || local.size > shared_.device->capabilities.max_transfer) return bad_size;
    if (!local.region || !fits(address_of(local.start) - address_of(local.region->start),
                               local.size, local.region->size)) {
        return unregistered;
    }
    return fits(remote.offset, local.size, span_of(remote).size) ? Failure{} : outside;
}

Posted Context::put(Endpoint& peer, LocalSpan from, RemoteAddress to, Completion& done) noexcept {
    if (const Failure fault = fault_in(from, to)) return refuse(fault);
    auto& connection = static_cast<Connection&>(peer);
    return outcome(connection, connection.put(from, to, done));
}

Posted Context::get(Endpoint& peer, LocalSpan to, RemoteAddress from, Completion& done) noexcept {
    if (const Failure fault = fault_in(to, from)) return refuse(fault);
    auto& connection = static_cast<Connection&>(peer);
    return outcome(connection, connection.get(to, from, done));
}

Posted Context::atomic(Endpoint& peer, const Atomic& operation, RemoteAddress word,
                       std::uint64_t& result, Completion& done) noexcept {
    if (shared_.device->capabilities.atomics == Rdma::none) {
        return btl::Context::atomic(peer, operation, word, result, done);
    }
    if (!fits(word.offset, sizeof result, span_of(word).size)) return refuse(outside);
    if ((span_of(word).address + word.offset) % sizeof result != 0) return refuse(misaligned);
    auto& connection = static_cast<Connection&>(peer);
    return outcome(connection, connection.atomic(operation, word, result, done));
}

Posted Context::outcome(const Connection& connection, Posted posted) noexcept {
    return posted == Posted::failed ? refuse(connection.failure()) : posted;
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
        connection_to(handshake.sender).on_handshake(handshake);
    } catch (const std::bad_alloc&) {
        return;  // as if the datagram were lost: the peer will repeat it
    }
}

unsigned Context::progress() noexcept {
    unsigned events = shared_.completions.dispatch();
    for (Connection* connection : shared_.with_ring) events += connection->poll_ring();
    if (!shared_.with_deferred_work.empty()) events += do_deferred_work();
    if (++polls_ % polls_per_event_check == 0) report_events(shared_.device->adapter());
    return events;
}

unsigned Context::do_deferred_work() noexcept {
    std::vector<Connection*>& waiting = shared_.with_deferred_work;
    const std::size_t count = waiting.size();
    unsigned reports = 0;
    // By index, because chores add to the list.
    for (std::size_t index = 0; index < count; ++index)
        reports += waiting[index]->do_deferred_work();
    waiting.erase(waiting.begin(), waiting.begin() + static_cast<std::ptrdiff_t>(count));
    return reports;
}

bool Context::busy() const noexcept { return shared_.unfinished + shared_.unreported > 0; }

Sleep Context::prepare_to_sleep() noexcept {
    ++shared_.sleeps;
    report_events(shared_.device->adapter());
    Sleep sleep = shared_.completions.arm();
    for (Connection* connection : shared_.with_ring) {
        if (sleep != Sleep::not_now) sleep = lighter(sleep, connection->close_ring());
    }
    if (shared_.unreported > 0) return Sleep::not_now;
    return shared_.with_deferred_work.empty() ? sleep : lighter(sleep, Sleep::briefly);
}

int Context::wait_descriptor() const noexcept { return shared_.completions.descriptor(); }

}  // namespace farside::btl::verbs
