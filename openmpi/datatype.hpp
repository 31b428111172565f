#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "mca/datatype.hpp"
#include "opal/bytes.hpp"

namespace farside::openmpi {

/// Call once before the first layout_of(), while MPI is initialised. Throws Error if it fails.
void start_datatypes();
/// Releases every cached layout. Harmless if not started; types may still be freed afterwards.
void stop_datatypes() noexcept;

namespace detail {

/// Open MPI numbers its live datatypes from 0, for Fortran, reusing the lowest free number.
/// Layouts are kept by that number, and a type's slot is cleared before its number is reused.
using LayoutSlot = std::atomic<const Datatype*>;
inline constexpr std::size_t near_slot_count = 4096;
[[gnu::visibility("hidden")]] extern std::array<LayoutSlot, near_slot_count> near_slots;

/// Where a handle's object holds its number.
extern "C" [[gnu::visibility("hidden")]] const std::size_t farside_datatype_number_offset;

inline std::uint32_t number_of(MPI_Datatype type) noexcept {
    return load<std::uint32_t>(reinterpret_cast<const std::byte*>(type) +
                               farside_datatype_number_offset);
}

const Datatype& find_or_decode(MPI_Datatype type);

}  // namespace detail

/// The layout of `type`, valid until the program frees that type: retain it to keep it longer.
/// Thread-safe. Throws Error(Status::bad_type) for a null or uncommitted type.
inline const Datatype& layout_of(MPI_Datatype type) {
    if (type && detail::number_of(type) < detail::near_slot_count) [[likely]] {
        const auto& slot = detail::near_slots[detail::number_of(type)];
        if (const Datatype* layout = slot.load(std::memory_order_acquire)) [[likely]]
            return *layout;
    }
    return detail::find_or_decode(type);
}

}  // namespace farside::openmpi
