#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "mca/datatype/datatype.hpp"
#include "mpi/handle.hpp"

namespace farside::mpi {

/// Call before the first layout_of(), while MPI is initialised; again does nothing.
void start_datatypes();
/// Releases every cached layout, with no call to MPI. Harmless if not started; types may still be
/// freed afterwards.
void stop_datatypes() noexcept;

namespace detail {

/// The first live type whose handle leads to a slot keeps it. Others are found the slow way.
struct LayoutSlot {
    std::atomic<MPI_Datatype> owner;
    std::atomic<const Datatype*> layout;
};
inline constexpr unsigned slot_bits = 15;  // pages that no type reaches cost nothing
inline constexpr std::size_t slot_count = std::size_t{1} << slot_bits;
[[gnu::visibility("hidden")]] extern std::array<LayoutSlot, slot_count> slots;

inline LayoutSlot& slot_of(MPI_Datatype type) noexcept { return slots[hash_of(type, slot_bits)]; }

const Datatype& find_or_decode(MPI_Datatype type);

}  // namespace detail

/// As layout_of(), but null unless the layout is at hand.
inline const Datatype* cached_layout(MPI_Datatype type) noexcept {
    const detail::LayoutSlot& slot = detail::slot_of(type);
    return slot.owner.load(std::memory_order_acquire) == type
               ? slot.layout.load(std::memory_order_relaxed)
               : nullptr;
}

/// The layout of `type`, valid until the program frees that type: retain it to keep it longer.
/// Thread-safe. Throws Error(Status::bad_type) for a null or uncommitted type.
inline const Datatype& layout_of(MPI_Datatype type) {
    const Datatype* cached = cached_layout(type);
    return cached ? *cached : detail::find_or_decode(type);
}

}  // namespace farside::mpi
