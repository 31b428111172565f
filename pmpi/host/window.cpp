#include "pmpi/host/window.hpp"

#include <mutex>
#include <numeric>
#include <unordered_map>

#include "pmpi/host/life.hpp"

namespace farside {
namespace pmpi {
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

constinit decltype(Window::slots) Window::slots{};

Window::Window(MPI_Win shadow, MPI_Comm comm, mpi::Hints hints)
    : mpi::Window(shadow, std::move(hints)) {
    PMPI_Comm_group(comm, &group_);
}

Window::~Window() {
    if (is_running()) PMPI_Group_free(&group_);
}

[[gnu::noinline]] Window* Window::find(MPI_Win handle) noexcept {
    const std::lock_guard guard(windows().mutex);
    const auto found = windows().by_handle.find(handle);
    return found == windows().by_handle.end() ? nullptr : found->second;
}

/// The handle may still be listed for a window that another thread has just freed.
void Window::enter() {
    const std::lock_guard guard(windows().mutex);
    windows().by_handle[handle()] = this;
    retain();
    if (Slot& slot = slot_of(handle()); !slot.window || slot.owner == handle()) {
        slot.window = this;
        slot.owner.store(handle(), std::memory_order_release);
    }
}

void Window::leave() noexcept {
    {
        const std::lock_guard guard(windows().mutex);
        const auto entry = windows().by_handle.find(handle());
        if (entry != windows().by_handle.end() && entry->second == this)
            windows().by_handle.erase(entry);
        if (Slot& slot = slot_of(handle()); slot.window == this) {
            slot.owner = MPI_Win();
            slot.window = nullptr;
        }
    }
    release();
}

void Window::translate(MPI_Group group, std::span<int> ranks) {
    std::vector<int> members(ranks.size());
    std::iota(members.begin(), members.end(), 0);
    if (!ranks.empty())
        PMPI_Group_translate_ranks(group, static_cast<int>(ranks.size()), members.data(), group_,
                                   ranks.data());
}

void drop_leaked_windows() noexcept {
    while (!windows().by_handle.empty()) windows().by_handle.begin()->second->leave();
}

const char* look_up(MPI_Info info, const char* key, InfoValue& room) noexcept {
    int found = 0;
    if (info != MPI_INFO_NULL) PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, room.data(), &found);
    return found ? room.data() : nullptr;
}

}  // namespace pmpi

mpi::Window* mpi::host::find_window(MPI_Win handle) noexcept { return pmpi::Window::of(handle); }

const bool mpi::host::raises_errors = false;

}  // namespace farside
