#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "mca/datatype.hpp"
#include "opal/bytes.hpp"
#include "openmpi/datatype_fields.h"

namespace farside::openmpi {

/// Call before the first layout_of(), while MPI is initialised; again does nothing. Thread-safe.
void start_datatypes();
/// Releases every cached layout, with no call to MPI. Harmless if not started; types may still be
/// freed afterwards.
void stop_datatypes() noexcept;

namespace detail {

/// Layouts are found by the small number that Open MPI gives a type for Fortran's sake. It gives a
/// dying type's number away before it tells us of the death, so a slot also names its owner.
struct LayoutSlot {
    std::atomic<MPI_Datatype> owner;
    std::atomic<const Datatype*> layout;
};
inline constexpr std::size_t slot_count = 65536;  // pages that no type reaches cost nothing
[[gnu::visibility("hidden")]] extern std::array<LayoutSlot, slot_count> slots;

/// Beyond every slot for a type that has no number yet.
inline std::uint32_t number_of(MPI_Datatype type) noexcept {
    return load<std::uint32_t>(reinterpret_cast<const std::byte*>(type) +
                               farside_datatype_number_offset);
}

const Datatype& find_or_decode(MPI_Datatype type);

}  // namespace detail

/// As layout_of(), but null unless the layout is at hand.
inline const Datatype* cached_layout(MPI_Datatype type) noexcept {
    if (!type || detail::number_of(type) >= detail::slot_count) [[unlikely]]
        return nullptr;
    const detail::LayoutSlot& slot = detail::slots[detail::number_of(type)];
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

}  // namespace farside::openmpi
