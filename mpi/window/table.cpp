#include "mpi/window/table.hpp"

#include <mutex>
#include <unordered_map>

namespace farside::mpi::window_table {
namespace {

struct Windows {
    std::mutex mutex;
    std::unordered_map<MPI_Win, Window*> by_handle;
};

/// Never destroyed: programs free windows in their exit handlers.
Windows& windows() {
    static Windows& instance = *new Windows;
    return instance;
}

}  // namespace

constinit decltype(detail::slots) detail::slots{};

[[gnu::noinline]] Window* detail::search(MPI_Win handle) noexcept {
    const std::lock_guard guard(windows().mutex);
    const auto found = windows().by_handle.find(handle);
    return found == windows().by_handle.end() ? nullptr : found->second;
}

/// The handle may still be listed for a window that another thread has just freed.
void add(Window& window) {
    const std::lock_guard guard(windows().mutex);
    windows().by_handle[window.handle()] = &window;
    window.retain();
    if (detail::Slot& slot = detail::slot_of(window.handle());
        !slot.window || slot.owner == window.handle()) {
        slot.window = &window;
        slot.owner.store(window.handle(), std::memory_order_release);
    }
}

void remove(Window& window) noexcept {
    {
        const std::lock_guard guard(windows().mutex);
        const auto entry = windows().by_handle.find(window.handle());
        if (entry != windows().by_handle.end() && entry->second == &window)
            windows().by_handle.erase(entry);
        if (detail::Slot& slot = detail::slot_of(window.handle()); slot.window == &window) {
            slot.owner = MPI_Win();
            slot.window = nullptr;
        }
    }
    window.release();
}

void for_each(const std::function<void(Window&)>& visit) {
    const std::lock_guard guard(windows().mutex);
    for (const auto& [handle, window] : windows().by_handle) visit(*window);
}

void clear() noexcept {
    while (!windows().by_handle.empty()) remove(*windows().by_handle.begin()->second);
}

}  // namespace farside::mpi::window_table
