#pragma once

#include <type_traits>

#include "mpi/calls/caller.hpp"
#include "mpi/calls/calls.hpp"

namespace farside::mpi {

inline constexpr std::nullptr_t no_attempt = nullptr;

/// A call's parameters, but for a CallSite at their front.
template <class Call>
struct Parameters;
template <class... Inner>
struct Parameters<int (*)(Inner...)> {
    using Signature = int(Inner...);
};
template <class... Inner>
struct Parameters<int (*)(CallSite, Inner...)> {
    using Signature = int(Inner...);
};

/// Gives `Call` the signature that a host needs, which has an MPI_Win for the Window, and likewise
/// its inline `Attempt`, if there is one. Handles may be plain integers, so the window is
/// told by its place.
template <class Signature, auto Call, auto Attempt = no_attempt,
          class Inner = typename Parameters<decltype(Call)>::Signature>
struct Adapter;

template <class... Outer, class... Inner, auto Call, auto Attempt>
struct Adapter<int(Outer...), Call, Attempt, int(Inner...)> {
    [[gnu::always_inline]] static MPI_Win handle(Outer... arguments) noexcept {
        MPI_Win found{};
        (note<Inner>(arguments, found), ...);
        return found;
    }

    [[gnu::always_inline]] static bool attempt([[maybe_unused]] Window& window,
                                               [[maybe_unused]] Outer... arguments) noexcept {
        if constexpr (std::is_null_pointer_v<decltype(Attempt)>) {
            return false;
        } else {
            return Attempt(pass<Inner>(arguments, window)...);
        }
    }

    [[gnu::always_inline]] static int in_full(Window& window, Outer... arguments) {
        if constexpr (std::is_invocable_v<decltype(Call), Inner...>) {
            return Call(pass<Inner>(arguments, window)...);
        } else {
            return Call(caller<Adapter>(), pass<Inner>(arguments, window)...);
        }
    }

private:
    template <class Parameter>
    static void note([[maybe_unused]] auto argument, [[maybe_unused]] MPI_Win& found) noexcept {
        if constexpr (std::is_same_v<Parameter, Window&>) found = argument;
    }

    template <class Parameter>
    static Parameter pass([[maybe_unused]] auto argument,
                          [[maybe_unused]] Window& window) noexcept {
        if constexpr (std::is_same_v<Parameter, Window&>) {
            return window;
        } else {
            return argument;
        }
    }
};

}  // namespace farside::mpi
