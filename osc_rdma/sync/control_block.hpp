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
    static std::size_t size_for(unsigned locks) noexcept {
        return locks * sizeof(AccumulateLock) + sizeof(ControlBlock);
    }
    static void make(std::byte* memory, unsigned locks) noexcept {
        auto* first = reinterpret_cast<AccumulateLock*>(memory);
        new (std::uninitialized_value_construct_n(first, locks)) ControlBlock;
    }
    static ControlBlock& behind(AccumulateLock* first, unsigned locks) noexcept {
        return *reinterpret_cast<ControlBlock*>(first + locks);
    }

    // Each MPI_Win_post by a neighbour flips the bit of its local index, which saves the reader
    // from writing to clear it. One that has no bit sends a message.
    static bool has_post_bit(int index) noexcept {
        return static_cast<unsigned>(index) < post_bits;
    }
    void flip_post(int index) noexcept { posts_[index / 64].fetch_xor(bit(index)); }
    [[nodiscard]] bool post_parity(int index) const noexcept {
        return has_post_bit(index) &&
               (posts_[index / 64].load(std::memory_order_acquire) & bit(index)) != 0;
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
    SharedAddress process_table;  ///< at a node's first rank, if the window has brought a new one
    alignas(cache_line) SharedCount completes{0};
    /// How often this rank's partner in each round has signalled.
    alignas(cache_line) std::array<SharedCount, max_barrier_rounds> barrier{};

private:
    static constexpr unsigned post_bits = 1024;
    static std::uint64_t bit(int index) noexcept { return std::uint64_t{1} << (index % 64); }

    alignas(cache_line) std::array<SharedCount, post_bits / 64> posts_{};
};

}  // namespace farside::osc
