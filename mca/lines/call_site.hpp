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
    std::uint32_t size;         ///< 0 for the program's
    std::uint32_t next_offset;  ///< where in the frame its own return address is
};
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
/// once, and from then on stepped over by its size.
[[gnu::always_inline]] inline CallSite call_site() noexcept {
#ifndef __SANITIZE_ADDRESS__  // whose frames vary in size
    auto address = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
    for (const auto* stack = static_cast<const std::byte*>(__builtin_dwarf_cfa()); address != 0;) {
        const detail::KnownFrame& frame = detail::frame_slot(address);
        if (frame.address.load(std::memory_order_acquire) != address) [[unlikely]]
            break;
        if (frame.size == 0) return CallSite{address};
        address = load<std::uintptr_t>(stack + frame.next_offset);
        stack += frame.size;
    }
#endif
    return detail::unwind_and_learn();
}

/// The MPI's own call that this thread is in, such as "MPI_Barrier", or else "an MPI call". Slow.
FARSIDE_API std::string enclosing_mpi_call();

/// "solve+0x1c in app", or "app+0x2f1c", from the dynamic symbols alone.
FARSIDE_API std::string symbol_and_offset(CallSite site);

}  // namespace farside
