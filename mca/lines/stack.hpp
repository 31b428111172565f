#pragma once

// The frames between a call of MPI and the program's own code, where a library or an interpreter
// stands between them. All is thread-safe.

#include <optional>
#include <string>
#include <vector>

#include "mca/lines/call_site.hpp"

namespace farside::lines {

/// Innermost first.
struct Stack {
    std::vector<CallSite> native;  ///< return addresses, from call_site() outwards
    std::vector<std::string> python;
};

/// This thread's. It takes microseconds, and reads no debug information.
FARSIDE_API Stack capture_stack();

/// A site that stands for this thread's stack, at that cost if it is new. place_of() takes it.
FARSIDE_API CallSite stack_site() noexcept;
/// The same, but equal for all stacks that agree as far as the program's own frame. It is quick,
/// except that it reads debug information for an address that is new.
FARSIDE_API CallSite program_site() noexcept;
/// The same, as far as Python's frames go. It is quick, and reads no debug information.
FARSIDE_API CallSite python_site() noexcept;

/// Null for a site that is a return address.
const Stack* stack_of(CallSite site);

/// A hash of the registers and the innermost frames of the code that called MPI. It changes as a
/// loop gets further, and stays the same in one that only repeats itself. Nothing if the variables
/// are elsewhere, as Python's are.
FARSIDE_API std::optional<std::uint64_t> hash_of_variables() noexcept;

}  // namespace farside::lines
