#pragma once

#include <atomic>

#include "mca/lines/call_site.hpp"

namespace farside::mpi {

/// Where the program called the function that this is inlined in: a return address, at no more cost
/// than a load. One of a binding's, such as Fortran's, is replaced by that of the binding's caller,
/// whose place on the stack the first few calls find out. `Entry` tells the functions apart.
template <class Entry>
[[gnu::always_inline]] inline CallSite caller() noexcept {
    static constinit std::atomic<void*> binding{nullptr};
    static constinit std::atomic<std::ptrdiff_t> depth{0};
    static constinit std::atomic<int> searches_left{4};
    void* const address = __builtin_return_address(0);
    const auto* const top = static_cast<const std::byte*>(__builtin_dwarf_cfa());
    if (searches_left.load(std::memory_order_relaxed) > 0) [[unlikely]] {
        --searches_left;
        if (const std::optional<std::ptrdiff_t> found = find_call_site(address, top)) {
            depth = *found;
            binding = address;
        }
    }
    if (address != binding.load(std::memory_order_acquire)) [[likely]]
        return CallSite{reinterpret_cast<std::uintptr_t>(address)};
    return read_call_site(top + depth.load(std::memory_order_relaxed));
}

}  // namespace farside::mpi
