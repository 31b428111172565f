#pragma once

#include <functional>
#include <future>

#include "opal/api.hpp"

namespace farside {

/// For work that a thread of the program's can't be given: it may need a large stack, or wait for
/// the loader. The new thread takes none of the program's signals. Throws if it can't start.
FARSIDE_API std::future<void> run_on_new_thread(std::function<void()> work);

/// Whether that address is in a caller's frame, on the stack that this thread was started with.
/// None is while the thread runs a coroutine.
FARSIDE_API bool is_in_live_stack(const void* address) noexcept;

}  // namespace farside
