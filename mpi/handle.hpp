#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace farside::mpi {

/// Spreads MPI's handles, which are pointers or integers, over `bits` bits.
template <class Handle>
std::size_t hash_of(Handle handle, unsigned bits) noexcept {
    std::uint64_t word = 0;
    if constexpr (std::is_pointer_v<Handle>) {
        word = reinterpret_cast<std::uintptr_t>(handle);
    } else {
        word = static_cast<std::uint32_t>(handle);
    }
    return word * 0x9E3779B97F4A7C15U >> (64 - bits);
}

}  // namespace farside::mpi
