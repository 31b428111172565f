#include "osc_rdma/direct/direct.hpp"

#include <optional>

namespace farside::osc {
namespace {

constexpr std::size_t staging_size = std::size_t{8} << 10U;

/// One side of an accumulate, seen as packed elements, a chunk at a time. Dense data is used in
/// place, and the rest passes through a buffer.
class Stage {
public:
    explicit Stage(const Buffer& buffer) : base_(static_cast<std::byte*>(buffer.address)) {
        if (buffer.type && !buffer.type->dense()) cursor_.emplace(*buffer.type, buffer.count);
    }

    [[nodiscard]] bool buffered() const noexcept { return cursor_.has_value(); }
    std::byte* chunk() noexcept { return cursor_ ? buffer_.data() : displaced(base_, position_); }
    void fill(std::size_t size) noexcept {
        if (cursor_) pack(buffer_.data(), base_, *cursor_, size);
    }
    void drain(std::size_t size) noexcept {
        if (cursor_) unpack(base_, *cursor_, buffer_.data(), size);
    }
    void advance(std::size_t size) noexcept { position_ += static_cast<std::int64_t>(size); }

private:
    std::byte* base_;
    std::int64_t position_ = 0;
    std::optional<Cursor> cursor_;
    alignas(cache_line) std::array<std::byte, staging_size> buffer_;
};

/// Lets go of the lock between chunks: atomicity is per element, and others shouldn't wait long.
void accumulate(const Operation& operation, std::byte* base, AccumulateGuard& guard) {
    const Reducer& reducer = *find_reducer(operation.op, operation.element);
    Cursor target(*operation.type, operation.count);
    Stage operands(operation.origin);
    Stage results(operation.result);
    const std::size_t most =
        operands.buffered() || results.buffered() ? staging_size : AccumulateLock::max_bytes;
    const std::size_t limit = most - most % operation.unit();

    for (std::size_t left = operation.size; left != 0;) {
        const std::size_t size = std::min(left, limit);
        operands.fill(size);
        guard.take();
        for (std::size_t done = 0; done != size;) {
            const Run run = target.next(size - done);
            if (operation.result.type) read_run(results.chunk() + done, base, run);
            if (operation.origin.type) reduce_run(reducer, base, run, operands.chunk() + done);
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

[[gnu::noinline]] void AccumulateGuard::wait() {
    using Clock = std::chrono::steady_clock;
    // Counts naps, each for no more than it should have taken: this process may be the stopped one.
    constexpr Clock::duration longest_nap = std::chrono::milliseconds(100);
    Clock::duration waited{};
    Backoff backoff;
    while (lock_.is_held() || !lock_.try_lock()) {
        if (!backoff.sleeping()) {
            backoff.pause();
            continue;
        }
        const auto before = Clock::now();
        backoff.pause();
        waited += std::min(Clock::now() - before, longest_nap);
        if (patience_.count() != 0 && waited > patience_) {
            fail(Status::peer_failed,
                 "a rank on this node has been in the middle of an accumulate for ",
                 patience_.count(),
                 " s, so it is probably dead. If it is only stopped, raise "
                 "osc_farside_peer_timeout.");
        }
    }
}

void perform_directly(const Operation& operation, const Site& site, std::chrono::seconds patience) {
    if (operation.size == 0) return;
    std::byte* base = displaced(site.memory, operation.offset);
    if (operation.accumulates()) {
        AccumulateGuard guard(*site.lock, patience);
        if (operation.action != wire::Action::compare_and_swap)
            return accumulate(operation, base, guard);
        guard.take();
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
