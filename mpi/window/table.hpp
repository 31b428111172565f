#pragma once

// Finds our windows by their handles. All is thread-safe.

#include <array>
#include <atomic>
#include <functional>

#include "mpi/handle.hpp"
#include "mpi/window/window.hpp"

#pragma GCC visibility push(hidden)

namespace farside::mpi::window_table {

namespace detail {

struct Slot {
    std::atomic<MPI_Win> owner;
    Window* window;
};
inline constexpr unsigned slot_bits = 14;  // pages that no window reaches cost nothing
extern std::array<Slot, std::size_t{1} << slot_bits> slots;

inline Slot& slot_of(MPI_Win handle) noexcept { return slots[hash_of(handle, slot_bits)]; }
Window* search(MPI_Win handle) noexcept;

}  // namespace detail

/// As find(), but null too for a window that found its slot taken.
[[gnu::always_inline]] inline Window* at_hand(MPI_Win handle) noexcept {
    const detail::Slot& slot = detail::slot_of(handle);
    return slot.owner.load(std::memory_order_acquire) == handle ? slot.window : nullptr;
}

/// Null if the handle is not one of ours.
[[gnu::always_inline]] inline Window* find(MPI_Win handle) noexcept {
    Window* window = at_hand(handle);
    return window ? window : detail::search(handle);
}

/// The table keeps the window alive until remove().
void add(Window& window);
void remove(Window& window) noexcept;
void for_each(const std::function<void(Window&)>& visit);
/// For those that the program has leaked.
void clear() noexcept;

}  // namespace farside::mpi::window_table

#pragma GCC visibility pop
