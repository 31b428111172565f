#pragma once

#include <atomic>

#include "osc_rdma/epochs.hpp"
#include "osc_rdma/notifications.hpp"
#include "osc_rdma/operation.hpp"
#include "osc_rdma/window_state.hpp"

namespace farside::osc {

inline bool alike(const Buffer& buffer, const Target& target) noexcept {
    return buffer.type == target.type && buffer.count == target.count;
}

inline bool notifies(const Extras* extras) noexcept { return extras && extras->notify; }

/// Room for any one element, or for two that can be compared.
using ElementBuffer = std::array<std::byte, cache_line>;

inline void copy_element(std::byte* to, const void* from, std::size_t size) noexcept {
    size == 8 ? std::memcpy(to, from, 8) : std::memcpy(to, from, size);
}

/// A window as its host sees it.
///
/// The fast path's budget: a dense operation on mapped memory in an open epoch takes no lock of the
/// engine's, allocates nothing and makes no system call. A put or get has no locked instruction, an
/// accumulate one, and a flush one if anything was stored. Whatever is unusual or wrong falls
/// through to the general path, which alone raises errors. Between the two, a short operation that
/// goes by message is added straight to its batch.
class RdmaWindow final : public Window {
    OBJ_CLASS(RdmaWindow, Window);

public:
    RdmaWindow(Engine& engine, const WindowConfig& config, int rank, int size);

    /// For WindowBuilder.
    WindowState& state() noexcept { return state_; }

    void put(const Buffer& origin, const Target& target, Extras* extras) override;
    void get(const Buffer& result, const Target& target, Extras* extras) override;
    void accumulate(const Buffer& origin, const Target& target, Op op, Extras* extras) override;
    void get_accumulate(const Buffer& origin, const Buffer& result, const Target& target, Op op,
                        Extras* extras) override;
    void fetch_and_op(const void* origin, void* result, const Target& target, Op op) override;
    void compare_and_swap(const void* origin, const void* expected, void* result,
                          const Target& target) override;

    void fence(Assertions assertions) override;
    void post(std::span<const int> ranks, Assertions assertions) override;
    void start(std::span<const int> ranks, Assertions assertions) override;
    void complete() override;
    void wait() override;
    bool test() override;

    void lock(LockKind kind, int rank, Assertions assertions) override;
    void unlock(int rank) override;
    void lock_all(Assertions assertions) override;
    void unlock_all() override;
    void flush(int rank) override;
    void flush_all() override;
    void flush_local(int rank) override;
    void flush_local_all() override;
    void sync() override;

    void attach(void* base, std::size_t size) override;
    void detach(const void* base) override;
    [[nodiscard]] Segment local_segment() const override;
    Segment shared_query(std::optional<int> rank) override;

    void set_notify_count(int count) override;
    int notify_count(int rank) override;
    std::uint64_t notify_value(int index) override;
    std::uint64_t reset_notify_value(int index) override;
    void wait_notify(int index, std::uint64_t threshold) override;

    void close() override;

private:
    /// Target memory that the fast path may use, or none if `size` is 0.
    struct Shortcut {
        std::byte* address = nullptr;
        std::size_t size = 0;
        ControlBlock* control = nullptr;
    };

    [[nodiscard]] const Member* direct_member(int rank) const noexcept {
        if (static_cast<unsigned>(rank) >= size_) return nullptr;
        const Member& member = state_.members[rank];
        return member.reach.load(std::memory_order_acquire) == Reach::direct ? &member : nullptr;
    }
    /// Where `count` items lie in the member's memory; of size 0 unless they are dense and in
    /// range.
    [[nodiscard]] static Run locate(const Member& member, const Target& target,
                                    std::size_t count) noexcept {
        std::uint64_t size = 0;
        std::uint64_t offset = 0;
        std::uint64_t end = 0;
        if (!target.type->dense() || __builtin_mul_overflow(count, target.type->size(), &size) ||
            __builtin_mul_overflow(static_cast<std::uint64_t>(target.displacement),
                                   std::uint64_t{member.displacement_unit}, &offset) ||
            __builtin_add_overflow(offset, size, &end) || end > member.size) {
            return {0, 0};
        }
        return {static_cast<std::int64_t>(offset), size};
    }
    [[nodiscard]] Shortcut shortcut(const Target& target, std::size_t count) const noexcept;
    [[nodiscard]] Shortcut accumulate_shortcut(const Target& target, std::size_t count,
                                               Op op) const noexcept;

    bool try_batch(Kind kind, wire::Action action, Op op, const Target& target, const void* data,
                   void* result, Extras* extras);
    template <class Issue>
    auto with_request(Conversation& conversation, Extras* extras, Issue&& issue);

    // The general path.
    void put_generally(const Buffer& origin, const Target& target, Extras* extras);
    void get_generally(const Buffer& result, const Target& target, Extras* extras);
    void accumulate_generally(Kind kind, const Buffer& origin, const Buffer* result,
                              const Target& target, Op op, Extras* extras);
    void compare_and_swap_generally(const void* origin, const void* expected, void* result,
                                    const Target& target);
    void perform(Kind kind, const Operation& operation, Extras* extras);
    std::optional<Path> perform_with_lock(const Operation& operation, Extras* extras);
    Path perform_remotely(const Operation& operation, Extras* extras);
    void flush_generally(std::optional<int> rank, Completeness level);

    void note_store() noexcept { must_fence_.store(true, std::memory_order_relaxed); }
    void fence_stores() noexcept;
    /// Ends each call that programs spin on. Must be called without the engine's lock.
    void give_way_sometimes() {
        const unsigned calls = calls_.load(std::memory_order_relaxed) + 1;
        calls_.store(calls, std::memory_order_relaxed);
        if (calls % calls_per_progress == 0) [[unlikely]]
            engine_.give_way();
    }

    static constexpr unsigned calls_per_progress = 256;

    Engine& engine_;
    const unsigned size_;
    /// Others store unseen: the program itself, or other threads.
    const bool always_fences_;
    std::atomic<bool> must_fence_{true};
    std::atomic<unsigned> calls_{0};
    WindowState state_;
    Epochs epochs_{state_};
    Notifications notifications_{state_};
};

}  // namespace farside::osc
