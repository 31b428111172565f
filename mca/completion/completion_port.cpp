// An operation has up to two steps: its transfer, and then a message. The message is the payload
// of a send, or the notification that has the target count a transfer.

#include "mca/completion/completion_port.hpp"

#include <poll.h>

#include <algorithm>
#include <climits>

#include "opal/log.hpp"

namespace farside::btl {
namespace {

constexpr std::uint8_t notification_tag = first_reserved_tag;

struct Notification {
    std::uint64_t length;
    std::uint64_t data;
    std::int32_t code;
    Status status;
    Event event;
    std::uint16_t has_data;
};
static_assert(std::has_unique_object_representations_v<Notification>);

/// A Failure can't keep an exception's text, so that goes to the verbose log.
Failure failure_of(const std::exception& exception) noexcept {
    if (is_verbose(Topic::btl)) write_explanation(Topic::btl, exception.what());
    const auto* error = dynamic_cast<const Error*>(&exception);
    const Status status = error ? error->status() : Status::no_memory;
    return {status, 0, describe(status)};
}

}  // namespace

class CompletionPort::Operation final : public FreeListItem, public Completion {
    OBJ_CLASS(Operation, FreeListItem);

public:
    explicit Operation(const Payload& payload)
        : owner_(*static_cast<CompletionPort*>(payload.owner)) {}

    void complete(const Failure& failure) noexcept override {
        owner_.on_step_complete(*this, failure);
    }

    [[nodiscard]] Notification notification() const noexcept {
        return {.length = entry.length,
                .data = flags.remote_data.value_or(0),
                .code = entry.failure.code,
                .status = entry.failure.status,
                .event = entry.event == Event::write ? Event::remote_write : Event::remote_read,
                .has_data = static_cast<std::uint16_t>(flags.remote_data ? 1 : 0)};
    }

    Operation* next = nullptr;
    Peer* peer = nullptr;
    PeerQueue* peer_queue = nullptr;
    OperationFlags flags;
    Entry entry;
    bool owes_notification = false;

    const RemoteMemory* memory = nullptr;
    std::uint64_t offset = 0;
    std::byte* destination = nullptr;  ///< of a read
    std::optional<Atomic> atomic;
    std::uint64_t* result = nullptr;
    std::uint64_t unwanted_result = 0;

private:
    CompletionPort& owner_;
};

CompletionPort::CompletionPort(Component& component, const Query& query, std::uint64_t name,
                               CompletionQueue& queue, PortListener* listener)
    : queue_(queue),
      listener_(listener),
      operations_(std::make_unique<FreeList<Operation>>(FreeListConfig{.owner = this})),
      port_(component, query, name, *this),
      receives_(port_.capabilities().max_message,
                [this](const Entry& entry, bool wanted) { record(entry, wanted); }) {}

CompletionPort::~CompletionPort() = default;

void CompletionPort::receive_into(std::span<std::byte> buffer, const OperationFlags& flags) {
    receives_.post(buffer, flags.context, flags.entry);
}

template <class Prepare>
Posted CompletionPort::post(Peer& peer, Event event, ByteView local, const OperationFlags& flags,
                            const Prepare& prepare) {
    if (flags.entry && queue_.full()) return Posted::try_again;
    PeerQueue& peer_queue = peer_queues_[&peer];
    Operation* operation = operations_->get();
    if (!operation) fail(Status::no_memory, "no memory to keep track of another operation");
    operation->peer = &peer;
    operation->peer_queue = &peer_queue;
    operation->flags = flags;
    operation->entry = {.event = event,
                        .context = flags.context,
                        .buffer = local.data(),
                        .length = local.size(),
                        .peer = peer.name()};
    operation->owes_notification = flags.count_remotely || flags.remote_data;
    operation->atomic.reset();
    prepare(*operation);
    peer_queue.waiting.push(*operation);
    start_waiting(peer_queue);
    return Posted::in_flight;
}

Posted CompletionPort::send(Peer& peer, std::uint8_t tag, ByteView payload,
                            const OperationFlags& flags) {
    const std::size_t longest = port_.capabilities(peer).max_message;
    if (tag >= first_reserved_tag) fail(Status::bad_argument, "tag ", tag, " is reserved");
    if (payload.size() > longest) {
        fail(Status::bad_argument, "a message of ", payload.size(), " bytes is above ", longest);
    }
    if (flags.count_remotely || flags.remote_data) {
        fail(Status::bad_argument, "a send takes no remote count or data; its receive is counted");
    }
    return post(peer, Event::send, payload, flags, [&](Operation& send) { send.entry.tag = tag; });
}

Posted CompletionPort::write(Peer& peer, ByteView from, const RemoteMemory& memory,
                             std::uint64_t offset, const OperationFlags& flags) {
    return post(peer, Event::write, from, flags, [&](Operation& write) {
        write.memory = &memory;
        write.offset = offset;
    });
}

Posted CompletionPort::read(Peer& peer, std::span<std::byte> to, const RemoteMemory& memory,
                            std::uint64_t offset, const OperationFlags& flags) {
    return post(peer, Event::read, to, flags, [&](Operation& read) {
        read.memory = &memory;
        read.offset = offset;
        read.destination = to.data();
    });
}

Posted CompletionPort::atomic(Peer& peer, const Atomic& operation, const RemoteMemory& memory,
                              std::uint64_t offset, std::uint64_t* result,
                              const OperationFlags& flags) {
    return post(peer, result ? Event::read : Event::write, {}, flags, [&](Operation& atomic) {
        atomic.memory = &memory;
        atomic.offset = offset;
        atomic.atomic = operation;
        atomic.result = result ? result : &atomic.unwanted_result;
        atomic.entry.buffer = reinterpret_cast<const std::byte*>(result);
        atomic.entry.length = sizeof *result;
    });
}

void CompletionPort::start_waiting(PeerQueue& peer_queue) noexcept {
    while (Operation* operation = peer_queue.waiting.front()) {
        if (operation->flags.fence && peer_queue.active > 0) return;
        peer_queue.waiting.pop();
        ++peer_queue.active;
        start(*operation);
    }
}

void CompletionPort::start(Operation& operation) noexcept {
    const Entry& entry = operation.entry;
    Peer& peer = *operation.peer;
    try {
        if (entry.event == Event::send) {
            send_message(operation);
        } else if (operation.atomic) {
            port_.atomic(peer, *operation.atomic, *operation.memory, operation.offset,
                         *operation.result, operation);
        } else if (entry.length == 0) {
            defer(operation, peer.failure());
        } else if (entry.event == Event::write) {
            port_.put(peer, entry.buffer, entry.length, *operation.memory, operation.offset,
                      operation);
        } else {
            port_.get(peer, operation.destination, entry.length, *operation.memory,
                      operation.offset, operation);
        }
    } catch (const std::exception& exception) {
        defer(operation, failure_of(exception));
    }
}

void CompletionPort::send_message(Operation& operation) noexcept try {
    const bool is_send = operation.entry.event == Event::send;
    const Notification notification = operation.notification();
    const ByteView payload =
        is_send ? ByteView(operation.entry.buffer, operation.entry.length) : bytes_of(notification);
    Fragment& fragment = port_.draft(*operation.peer, payload.size());
    std::copy(payload.begin(), payload.end(), fragment.payload);
    fragment.length = payload.size();
    fragment.tag = is_send ? operation.entry.tag : notification_tag;
    fragment.completion = &operation;
    port_.send(*operation.peer, fragment);
} catch (const std::exception& exception) {
    defer(operation, failure_of(exception));
}

void CompletionPort::defer(Operation& operation, const Failure& failure) noexcept {
    if (!operation.entry.failure) operation.entry.failure = failure;
    deferred_.push(operation);
}

void CompletionPort::on_step_complete(Operation& operation, const Failure& failure) noexcept {
    if (!operation.entry.failure) operation.entry.failure = failure;
    if (std::exchange(operation.owes_notification, false)) {
        // Completion was remote, so the data is there before the notification leaves.
        send_message(operation);
        return;
    }
    record(operation.entry, operation.flags.entry);
    PeerQueue& peer_queue = *operation.peer_queue;
    operations_->put(operation);
    --peer_queue.active;
    start_waiting(peer_queue);
}

void CompletionPort::record(const Entry& entry, bool wanted) noexcept {
    // The entry first, so that whoever sees the count can also find it.
    if (wanted || entry.failure) queue_.push(entry);
    const auto index = static_cast<std::size_t>(entry.event);
    if (index < counters_.size()) counters_[index].count(!entry.failure);
}

void CompletionPort::on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept {
    if (tag < first_reserved_tag) {
        listener_ ? listener_->on_message(source, tag, payload)
                  : receives_.deliver(source, tag, payload);
    } else if (tag != notification_tag || !on_notification(source, payload)) {
        record({.event = Event::receive,
                .peer = source,
                .tag = tag,
                .failure = {Status::bad_argument, 0, "a malformed control message"}},
               true);
    }
}

bool CompletionPort::on_notification(std::uint64_t source, ByteView payload) noexcept {
    if (payload.size() != sizeof(Notification)) return false;
    const auto notification = load<Notification>(payload.data());
    if (notification.status > Status::peer_failed ||
        (notification.event != Event::remote_write && notification.event != Event::remote_read)) {
        return false;
    }
    Entry entry{.event = notification.event, .length = notification.length, .peer = source};
    if (notification.has_data != 0) entry.data = notification.data;
    if (notification.status != Status::ok) {
        entry.failure = {notification.status, notification.code, describe(notification.status)};
    }
    record(entry, entry.data.has_value());
    return true;
}

void CompletionPort::on_peer_failed(std::uint64_t peer, const Failure& failure) noexcept {
    if (listener_) return listener_->on_peer_failed(peer, failure);
    record({.event = Event::receive, .peer = peer, .failure = failure}, true);
}

unsigned CompletionPort::progress() noexcept {
    unsigned events = port_.progress();
    for (IntrusiveQueue<Operation> ended = deferred_.take(); Operation* operation = ended.pop();
         ++events) {
        on_step_complete(*operation, {});
    }
    return events;
}

bool CompletionPort::busy() const noexcept { return !deferred_.empty() || port_.busy(); }

void CompletionPort::progress_until(const std::function<bool()>& condition,
                                    std::chrono::milliseconds timeout) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    std::vector<pollfd> descriptors;
    for (const int descriptor : port_.wait_descriptors())
        descriptors.push_back({descriptor, POLLIN, 0});

    while (!condition()) {
        const bool idle = progress() == 0;
        const auto left =
            timeout - std::chrono::floor<std::chrono::milliseconds>(Clock::now() - start);
        if (left.count() <= 0) return;
        if (!idle || !deferred_.empty()) continue;
        const Sleep sleep = port_.prepare_to_sleep();
        if (sleep == Sleep::not_now) continue;
        const auto longest =
            std::min<std::int64_t>(left.count(), sleep == Sleep::briefly ? 1 : INT_MAX);
        ::poll(descriptors.data(), descriptors.size(), static_cast<int>(longest));
    }
}

std::optional<Entry> CompletionPort::wait_for_entry(std::chrono::milliseconds timeout) {
    progress_until([&] { return queue_.size() > 0; }, timeout);
    return queue_.pop();
}

Awaited CompletionPort::wait_for_count(Event event, std::uint64_t threshold,
                                       std::chrono::milliseconds timeout,
                                       std::uint64_t known_errors) {
    const Counter& watched = counter(event);
    progress_until([&] { return watched.check(threshold, known_errors) != Awaited::timed_out; },
                   timeout);
    return watched.check(threshold, known_errors);
}

}  // namespace farside::btl
