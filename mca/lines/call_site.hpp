#pragma once

// Where the program called MPI from: the first return address on the stack that is in neither
// Farside nor an MPI's libraries.

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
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

/// The unwinder takes microseconds, and a profiled call only nanoseconds. So each frame is unwound
/// once, and from then on stepped over by its size.
[[gnu::always_inline]] inline CallSite call_site() noexcept {
#ifndef __SANITIZE_ADDRESS__  // whose frames vary in size
    const auto* stack = static_cast<const std::byte*>(__builtin_dwarf_cfa());
    for (auto address = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
         address != 0;) {
        const detail::KnownFrame& frame = detail::frame_slot(address);
        if (frame.address.load(std::memory_order_acquire) != address) break;
        if (frame.size == detail::programs) return CallSite{address};
        address = load<std::uintptr_t>(stack + frame.next_offset);
        stack += frame.size;
    }
#endif
    return detail::unwind_and_learn();
}

/// For a function whose frame ends at `top`: how far above that the call site is kept. Nothing if
/// it is the function's own `return_address`, or can't be found. Slow.
FARSIDE_API std::optional<std::ptrdiff_t> find_call_site(const void* return_address,
                                                         const std::byte* top) noexcept;
/// From there. It is in another function's frame, as no sanitizer may notice.
[[gnu::no_sanitize_address]] inline CallSite read_call_site(const std::byte* place) noexcept {
    return *reinterpret_cast<const volatile CallSite*>(place);
}

/// The MPI's own call that this thread is in, such as "MPI_Barrier", or else "an MPI call". Slow.
FARSIDE_API std::string enclosing_mpi_call();

/// "solve+0x1c in app", or "app+0x2f1c", from the dynamic symbols alone.
FARSIDE_API std::string symbol_and_offset(CallSite site);

}  // namespace farside
