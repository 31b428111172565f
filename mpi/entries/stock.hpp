#pragma once

// The MPI's own functions, behind those that the front exports.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <atomic>

#pragma GCC visibility push(hidden)

namespace farside::mpi {

/// The front's look-up. Null in a process that has no front.
inline constinit std::atomic<void* (*)(const char* name)> stock_symbol{nullptr};

/// The MPI's own function or object of that name, or null. Slow.
template <class Type>
Type* stock(const char* name) noexcept {
    return reinterpret_cast<Type*>(stock_symbol.load()(name));
}

/// A call's name, as a template's argument.
template <std::size_t Size>
struct Name {
    // NOLINTNEXTLINE(google-explicit-constructor,modernize-avoid-c-arrays)
    constexpr Name(const char (&literal)[Size]) { std::ranges::copy(literal, text.begin()); }
    std::array<char, Size> text{};
};

/// Makes the MPI's own call of that name, which the headers needn't declare.
template <Name Call, class... Arguments>
int call_stock(Arguments... arguments) {
    static auto* const own = stock<int(Arguments...)>(Call.text.data());
    return own ? own(arguments...) : MPI_ERR_UNSUPPORTED_OPERATION;
}

}  // namespace farside::mpi

#pragma GCC visibility pop
