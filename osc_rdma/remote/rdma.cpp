#include "osc_rdma/remote/rdma.hpp"

namespace farside::osc {
namespace {

constexpr std::size_t max_in_flight = 256;
/// Beyond this a doorbell costs little beside the transfer, which had better start.
constexpr std::size_t longest_batched = 4096;
/// After this many, a burst's short operations ask for no more keys.
constexpr std::size_t most_queries_in_burst = 4;

/// Whether the first `size` bytes of a layout are at most `most` blocks.
bool has_few_blocks(const Datatype& type, std::size_t count, std::size_t size, std::size_t most) {
    std::size_t blocks = 0;
    for (Cursor cursor(type, count); size != 0 && blocks <= most;) {
        const Run run = cursor.next(size);
        size -= run.bytes();
        blocks += run.count;
    }
    return blocks <= most;
}

}  // namespace

void Rdma::read_directory() {
    Link& link = channel_.link();
    const Memory directory = has_read_directory_ ? Memory() : link.directory();
    if (!directory) return;
    const std::uint32_t window = channel_.dispatcher().name();
    const auto outcome =
        post_and_wait(directory, sizeof(KeyDirectory::Entry), [&](RdmaOperation& operation) {
            Bytes& data = operation.state.outcome->data;
            link.port.get(link.peer, data.data(), data.size(), *directory,
                          KeyDirectory::offset_of(window), operation);
        });
    check(outcome, "reading a key from");
    const auto entry = load<KeyDirectory::Entry>(outcome.data.data());
    if (std::exchange(has_read_directory_, true) || !entry.is_of(window)) return;
    const auto size = channel_.dispatcher().peers().size_at(channel_.peer());
    if (entry.memory_size != 0) keys_.add({0, static_cast<std::int64_t>(size)}, entry.memory_key());
    lock_memory_ = keys_.import(entry.lock_key());
}

const Rdma::Memory& Rdma::lock_memory() {
    read_directory();
    return lock_memory_;
}

const Rdma::RemoteRegion* Rdma::find_region(Interval wanted, bool may_query) {
    const RemoteRegion* region = keys_.find(wanted.low);
    if (!region) [[unlikely]] {
        if (!channel_.dynamic()) read_directory();
        if (may_query && !keys_.find(wanted.low)) keys_.query(wanted.low);
        region = keys_.find(wanted.low);
    }
    return region && region->bounds.holds(wanted) ? region : nullptr;
}

void Rdma::await_room() {
    channel_.wait_until([&] { return in_flight_.size() < max_in_flight; });
}

bool Rdma::try_block(Direction direction, std::byte* local, const Run& remote, Request* request) {
    origin_.pass_gate();
    await_room();
    const bool may_query = remote.length >= channel_.link().protocols.worth_a_query ||
                           (!origin_.has_batch() && recent() < most_queries_in_burst);
    const RemoteRegion* region = find_region(
        {remote.offset, remote.offset + static_cast<std::int64_t>(remote.length)}, may_query);
    return region && region->memory &&
           transfer(direction, local, remote.length, region->memory,
                    remote.offset - region->bounds.low, request);
}

bool Rdma::try_transfer(const Operation& operation, Request* request) {
    const Direction direction = operation.direction();
    const Buffer& buffer = direction == Direction::put ? operation.origin : operation.result;
    auto* const base = static_cast<std::byte*>(buffer.address);
    Cursor local(*buffer.type, buffer.count);
    Cursor remote(*operation.type, operation.count);
    const auto next_length = [&] { return std::min(local.peek().length, remote.peek().length); };
    if (next_length() >= operation.size) {
        return try_block(direction, displaced(base, local.peek().offset),
                         {operation.offset + remote.peek().offset, operation.size}, request);
    }

    const std::size_t most = operation.size / channel_.link().protocols.shortest_block;
    if (!has_few_blocks(*buffer.type, buffer.count, operation.size, most) ||
        !has_few_blocks(*operation.type, operation.count, operation.size, most))
        return false;
    origin_.pass_gate();
    const RemoteRegion* found = find_region(operation.span);
    if (!found || !found->memory) return false;
    const RemoteRegion region = *found;
    for (std::size_t left = operation.size; left != 0;) {
        const std::size_t length = std::min(left, next_length());
        await_room();
        transfer(direction, displaced(base, local.next(length).offset), length, region.memory,
                 operation.offset + remote.next(length).offset - region.bounds.low, request);
        left -= length;
    }
    return true;
}

/// Can return false only within a node.
bool Rdma::transfer(Direction direction, std::byte* local, std::size_t size, const Memory& memory,
                    std::uint64_t offset, Request* request) {
    Link& link = channel_.link();
    const auto start = [&](RdmaOperation& operation) {
        if (direction == Direction::get)
            return link.port.get(link.peer, local, size, *memory, offset, operation);
        if (link.port.put(link.peer, local, size, *memory, offset, operation))
            operation.complete_locally();
    };
    // The copy is made in this call. The kernel refuses a page that its owner has protected, to
    // learn of writes, whereas a message raises the fault that the owner is waiting for.
    if (link.transport.is_shared_memory()) return !post_and_wait(memory, 0, start).failure;
    // A lone operation leaves at once, and those that follow it share a doorbell.
    busy() && size <= longest_batched ? link.port.begin_batch() : link.port.end_batch();
    post(memory, request, start);
    return true;
}

bool Rdma::reached_locally(Mark mark) noexcept {
    buffers_free_ = std::max(buffers_free_, in_flight_.popped());
    while (buffers_free_ < mark &&
           in_flight_[buffers_free_ - in_flight_.popped()]->state.is_buffer_free)
        ++buffers_free_;
    return buffers_free_ >= mark;
}

void Rdma::wait_for_all() {
    const Mark last = mark();
    channel_.wait_until([&] { return reached(last); });
}

void Rdma::check(const RdmaOperation::Outcome& outcome, const char* what) const {
    if (const btl::Failure& failure = outcome.failure)
        fail(failure.status, what, " ", channel_.describe_peer(), " failed: ", failure.text);
}

void Rdma::on_done(RdmaOperation& operation, const btl::Failure& failure) noexcept {
    RdmaOperation::State& state = operation.state;
    if (state.result && !failure) store(state.result, state.fetched);
    if (state.outcome) {
        state.outcome->known = true;
        state.outcome->failure = failure;
        state.outcome->fetched = state.fetched;
    } else if (state.request) {
        state.request->finish_child(failure.status);
    } else if (failure && state.is_essential) {
        try {
            check({true, failure, 0, {}}, "releasing the lock on");
        } catch (...) {
            channel_.dispatcher().fail_window();
        }
    } else if (failure) {
        channel_.dispatcher().errors.defer(channel_.peer(), failure);
    }
    while (!in_flight_.empty() && in_flight_.front()->state.done) in_flight_.pop()->recycle();
}

bool Rdma::abort() noexcept {
    bool any_request = false;
    for (std::size_t index = 0; index < in_flight_.size(); ++index)
        any_request |= !in_flight_[index]->state.done && in_flight_[index]->state.request;
    return any_request;
}

/// Operations are left only if the program never closed the window, and is ending.
Rdma::~Rdma() {
    while (!in_flight_.empty()) {
        RdmaOperation& operation = *in_flight_.pop();
        operation.state.owner = nullptr;
        if (operation.state.done) {
            operation.recycle();
        } else if (operation.state.request) {
            operation.state.request->finish_child(Status::wrong_epoch);
        }
    }
}

}  // namespace farside::osc
