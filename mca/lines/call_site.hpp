#pragma once

// Where the program called MPI from: the first return address on the stack that is in neither
// Farside nor an MPI's libraries.

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include "opal/api.hpp"
#include "opal/bytes.hpp"

namespace farside {

enum class CallSite : std::uintptr_t { unknown };

namespace detail {

/// What the unwinder found out about a return address. It never changes once `address` is set.
struct KnownFrame {
    std::atomic<std::uintptr_t> address;
    std::uint32_t size;         ///< or `programs`
    std::uint32_t next_offset;  ///< where in the frame its own return address is
};
inline constexpr std::uint32_t programs = UINT32_MAX;
inline constexpr std::size_t known_frame_slots = 4096;
FARSIDE_API extern std::array<KnownFrame, known_frame_slots> known_frames;

/// The address's own entry, or else the free one that it would get.
[[gnu::always_inline]] inline KnownFrame& frame_slot(std::uintptr_t address) noexcept {
    for (std::size_t index = address;; ++index) {
        KnownFrame& frame = known_frames[index % known_frame_slots];
        const std::uintptr_t owner = frame.address.load(std::memory_order_acquire);
        if (owner == address || owner == 0) [[likely]]
            return frame;
    }
}

[[gnu::cold]] FARSIDE_API CallSite unwind_and_learn() noexcept;

}  // namespace detail

/// The unwinder takes microseconds, and MPI_Win_lock only nanoseconds. So each frame is unwound
/// once, and from then on stepped over by its size. A function that is always reached through the
/// same frames gives a `Key` of its own, and then looks straight where the site was last time.
template <auto Key = nullptr>
[[gnu::always_inline]] inline CallSite call_site() noexcept {
#ifndef __SANITIZE_ADDRESS__  // whose frames vary in size
    constexpr bool remembers = !std::is_null_pointer_v<decltype(Key)>;
    // At first it points into this very frame, where no stale site can lie.
    static constinit std::atomic<std::ptrdiff_t> last_depth{-std::ptrdiff_t{sizeof(void*)}};
    const auto* const top = static_cast<const std::byte*>(__builtin_dwarf_cfa());
    if constexpr (remembers) {
        const auto guess = load<std::uintptr_t>(top + last_depth.load(std::memory_order_relaxed));
        const detail::KnownFrame& frame = detail::known_frames[guess % detail::known_frame_slots];
        if (frame.address.load(std::memory_order_acquire) == guess &&
            frame.size == detail::programs) [[likely]]
            return CallSite{guess};
    }
    auto address = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
    for (std::ptrdiff_t depth = 0, found_at = 0; address != 0;) {
        const detail::KnownFrame& frame = detail::frame_slot(address);
        if (frame.address.load(std::memory_order_acquire) != address) break;
        if (frame.size == detail::programs) {
            if (remembers && last_depth.load(std::memory_order_relaxed) != found_at)
                last_depth.store(found_at, std::memory_order_relaxed);
            return CallSite{address};
        }
        found_at = depth + frame.next_offset;
        address = load<std::uintptr_t>(top + found_at);
        depth += frame.size;
    }
#endif
    return detail::unwind_and_learn();
}

/// The MPI's own call that this thread is in, such as "MPI_Barrier", or else "an MPI call". Slow.
FARSIDE_API std::string enclosing_mpi_call();

/// "solve+0x1c in app", or "app+0x2f1c", from the dynamic symbols alone.
FARSIDE_API std::string symbol_and_offset(CallSite site);

}  // namespace farside
