#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>

#include "mca/shared_memory.hpp"
#include "opal/bytes.hpp"
#include "osc_rdma/direct/direct_path.hpp"
#include "osc_rdma/sync/global_lock_state.hpp"
#include "osc_rdma/sync/window_lock.hpp"

namespace farside::osc {

using SharedCount = std::atomic<std::uint64_t>;

/// One rank's synchronisation state for one window. Ranks that can map it act on it themselves;
/// for the others, its owner does the same things when their messages arrive. Each part has its
/// own cache line, so that polling one doesn't disturb the users of another.
class ControlBlock {
public:
    static constexpr unsigned max_barrier_rounds = 32;

    /// With the accumulate locks, which come just before it.
    static std::size_t size_for(int ranks, unsigned locks) noexcept {
        return locks * sizeof(AccumulateLock) + sizeof(ControlBlock) +
               words_for(ranks) * sizeof(SharedCount);
    }
    static void make(std::byte* memory, int ranks, unsigned locks) noexcept {
        auto* first = reinterpret_cast<AccumulateLock*>(memory);
        auto* block = new (std::uninitialized_value_construct_n(first, locks)) ControlBlock;
        std::uninitialized_value_construct_n(block->posts(), words_for(ranks));
    }
    static ControlBlock& behind(AccumulateLock* first, unsigned locks) noexcept {
        return *reinterpret_cast<ControlBlock*>(first + locks);
    }

    /// Each MPI_Win_post by `target` flips a bit, which saves the reader from writing to clear it.
    void flip_post(int target) noexcept { posts()[target / 64].fetch_xor(bit(target)); }
    [[nodiscard]] bool post_parity(int target) noexcept {
        return (posts()[target / 64].load(std::memory_order_acquire) & bit(target)) != 0;
    }

    alignas(cache_line) WindowLock lock;
    GlobalLockState global_lock;
    /// Hashes of what the node's ranks have told the user; counts only at its first rank.
    alignas(cache_line) std::array<SharedCount, 16> warnings{};
    /// Changed only between two barriers.
    alignas(cache_line) SharedAddress notify_counters;
    int notify_count = 0;
    std::atomic<bool> has_directory{false};
    SharedAddress directory;
    alignas(cache_line) SharedCount completes{0};
    /// How often this rank's partner in each round has signalled.
    alignas(cache_line) std::array<SharedCount, max_barrier_rounds> barrier{};

private:
    static std::size_t words_for(int ranks) noexcept { return (ranks + std::size_t{63}) / 64; }
    static std::uint64_t bit(int rank) noexcept { return std::uint64_t{1} << (rank % 64); }
    SharedCount* posts() noexcept { return reinterpret_cast<SharedCount*>(this + 1); }
};

}  // namespace farside::osc
