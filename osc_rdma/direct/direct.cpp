#include "osc_rdma/direct/direct.hpp"

#include <memory>
#include <optional>

namespace farside::osc {
namespace {

constexpr std::size_t staging_size = std::size_t{8} << 10U;

/// One side of an accumulate, seen as packed elements, a chunk at a time. Dense data is used in
/// place, and the rest passes through a buffer. That is on the heap, since a thread's stack may be
/// small.
class PackedView {
public:
    PackedView(const Buffer& buffer, std::size_t size)
        : base_(static_cast<std::byte*>(buffer.address)) {
        if (!buffer.type || buffer.type->dense()) return;
        cursor_.emplace(*buffer.type, buffer.count);
        buffer_ = std::make_unique_for_overwrite<std::byte[]>(std::min(size, staging_size));
    }

    [[nodiscard]] bool buffered() const noexcept { return cursor_.has_value(); }
    std::byte* chunk() noexcept { return cursor_ ? buffer_.get() : displaced(base_, position_); }
    void fill(std::size_t size) noexcept {
        if (cursor_) pack(buffer_.get(), base_, *cursor_, size);
    }
    void drain(std::size_t size) noexcept {
        if (cursor_) unpack(base_, *cursor_, buffer_.get(), size);
    }
    void advance(std::size_t size) noexcept { position_ += static_cast<std::int64_t>(size); }

private:
    std::byte* base_;
    std::int64_t position_ = 0;
    std::optional<Cursor> cursor_;
    std::unique_ptr<std::byte[]> buffer_;
};

/// Lets go of the locks between chunks: atomicity is per element, and others shouldn't wait long.
void accumulate(const Operation& operation, std::byte* memory, AccumulateGuard& guard) {
    const Reducer& reducer = *find_reducer(operation.op, operation.element);
    Cursor target(*operation.type, operation.count);
    PackedView operands(operation.origin, operation.size);
    PackedView results(operation.result, operation.size);
    const std::size_t most =
        operands.buffered() || results.buffered() ? staging_size : AccumulateLock::max_bytes;
    const std::size_t limit = most - most % operation.unit();

    for (std::size_t left = operation.size; left != 0;) {
        const std::size_t size = std::min(left, limit);
        operands.fill(size);
        for (std::size_t done = 0; done != size;) {
            Run run = target.next(size - done);
            run.offset += operation.offset;
            guard.take(run);
            if (operation.result.type) read_run(results.chunk() + done, memory, run);
            if (operation.origin.type) reduce_run(reducer, memory, run, operands.chunk() + done);
            done += run.bytes();
        }
        guard.drop();
        results.drain(size);
        operands.advance(size);
        results.advance(size);
        left -= size;
    }
}

}  // namespace

/// All who wait do so in one order, which rules out deadlock.
[[gnu::noinline]] void AccumulateGuard::take_in_order(AccumulateLocks::Set wanted) {
    drop();
    for (; wanted != 0; wanted &= wanted - 1) {
        wait_for(locks_.lowest(wanted));
        held_ |= wanted & -wanted;
    }
}

void AccumulateGuard::wait_for(AccumulateLock& lock) const {
    const auto attempt = [&] { return !lock.is_held() && lock.try_lock(); };
    if (attempt() || lock.try_lock_at_leisure()) return;

    constexpr unsigned naps_per_check = 4096;
    unsigned naps = 0;
    for (Backoff backoff; !attempt(); backoff.pause()) {
        if (backoff.sleeping() && ++naps % naps_per_check == 0 && memory_.has_lost_neighbour())
            fail(Status::peer_failed,
                 "a rank on this node has died in the middle of an accumulate.");
    }
}

void perform_directly(const Operation& operation, std::byte* memory, AccumulateLocks locks,
                      const OwnMemory& own) {
    if (operation.size == 0) return;
    std::byte* base = displaced(memory, operation.offset);
    if (operation.accumulates()) {
        AccumulateGuard guard(locks, own);
        if (operation.action != wire::Action::compare_and_swap)
            return accumulate(operation, memory, guard);
        guard.take({operation.offset, operation.size});
        return swap_if_equal(base, operation.origin_base(),
                             operation.origin_base() + operation.size, operation.result_base(),
                             operation.size);
    }
    Cursor target(*operation.type, operation.count);
    if (operation.action == wire::Action::put) {
        Cursor origin(*operation.origin.type, operation.origin.count);
        copy(base, target, operation.origin_base(), origin, operation.size);
    } else {
        Cursor result(*operation.result.type, operation.result.count);
        copy(operation.result_base(), result, base, target, operation.size);
    }
}

}  // namespace farside::osc
