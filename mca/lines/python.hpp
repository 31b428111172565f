#pragma once

// The calling thread's Python frames, in a process that runs CPython 3.11 to 3.14. The
// interpreter's lock is never taken, since its holder may be waiting for this thread. Only this
// thread changes its frames, and they keep their code alive.

#include <cstdint>
#include <string>
#include <vector>

#include "opal/api.hpp"

namespace farside::lines::python {

/// Whether the process has an interpreter whose frames can be read.
FARSIDE_API bool is_present() noexcept;

/// Differs from one stack of frames to another, and is 0 if there are none. Quick.
std::uint64_t hash_of_frames() noexcept;

/// Such as "app.py:12", from the innermost frame to the first that is in no installed package.
std::vector<std::string> lines_to_program();

}  // namespace farside::lines::python
