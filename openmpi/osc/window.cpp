// A window's life.

#include "openmpi/osc/window.hpp"

#include <mutex>

#include "mpi/calls/calls.hpp"
#include "mpi/errors.hpp"
#include "openmpi/osc/entries.h"

namespace farside::openmpi {

Window::Window(MPI_Win win, mpi::Hints hints)
    : mpi::Window(win, std::move(hints)), ranks_(farside_window_group(win)), requests_{win} {
    static std::once_flag declared;
    std::call_once(declared, [] {
        for (const mpi::Hint& hint : mpi::Hints::known)
            farside_hint_declare(hint.key, hint.default_value);
    });
    farside_module_install(win, module.data());
    for (std::size_t index = 0; const std::string& value : this->hints().values()) {
        const mpi::Hint& hint = mpi::Hints::known[index++];
        if (value != hint.default_value) farside_window_publish_hint(win, hint.key, value.c_str());
    }
    ++alive;
}

Window::~Window() {
    --alive;
    recover();
    drop_engine();
    RequestPool::instance->orphan(requests_);
    farside_module_remove(handle());
}

void Window::translate(MPI_Group group, std::span<int> ranks) {
    for (int member = 0; int& rank : ranks)
        rank = ranks_.rank_of(farside_group_member(group, member++)).value_or(MPI_UNDEFINED);
}

}  // namespace farside::openmpi

using namespace farside;

mpi::Window* mpi::host::find_window(MPI_Win handle) noexcept {
    return farside_window_is_ours(handle) ? &openmpi::Window::of(handle) : nullptr;
}

const bool mpi::host::raises_errors = true;

int farside_attach(MPI_Win win, void* base, size_t size) {
    return mpi::attach(openmpi::Window::of(win), base, static_cast<MPI_Aint>(size));
}

int farside_detach(MPI_Win win, const void* base) {
    return mpi::detach(openmpi::Window::of(win), base);
}

int farside_shared_query(MPI_Win win, int rank, size_t* size, int* displacement_unit, void* base) {
    return mpi::shared_query(openmpi::Window::of(win), rank, reinterpret_cast<MPI_Aint*>(size),
                             displacement_unit, base);
}

int farside_window_create(MPI_Win win, void** base, size_t size, int displacement_unit,
                          MPI_Comm comm, opal_info_t* info, int flavor) try {
    osc::WindowConfig config{.flavor = mpi::flavor_of(flavor),
                             .size = size,
                             .displacement_unit = static_cast<std::uint32_t>(displacement_unit)};
    if (config.flavor == osc::Flavor::create) config.base = *base;
    std::array<char, MPI_MAX_INFO_VAL + 1> value;
    Ref<mpi::Window> window = mpi::Window::create(
        comm, config,
        [&](const char* key) {
            return farside_info_get(info, key, value.data()) ? value.data() : nullptr;
        },
        [&](mpi::Hints hints) { return make<openmpi::Window>(win, std::move(hints)); });
    if (!window) return MPI_ERR_WIN;
    if (config.flavor == osc::Flavor::allocate || config.flavor == osc::Flavor::shared)
        *base = window->engine().local_segment().base;
    static_cast<void>(window.detach());  // Open MPI's until farside_window_free()
    return MPI_SUCCESS;
} catch (const std::exception& error) {
    mpi::warn_as_rank(error.what());
    return MPI_ERR_WIN;
}

int farside_window_free(MPI_Win win) {
    openmpi::Window& window = openmpi::Window::of(win);
    window.recover();
    // The other ranks take no part in freeing a window that the program has leaked.
    const int code = farside_program_is_over()
                         ? MPI_SUCCESS
                         : mpi::guarded(mpi::Call::free, window, [&] { window.close(); });
    code == MPI_SUCCESS ? window.release() : window.survive_free();
    return code;
}

bool farside_window_takes_hint(MPI_Win win, const char* key, const char* value) try {
    return openmpi::Window::of(win).take_hint(key, value);
} catch (const std::exception& error) {
    mpi::warn_as_rank(error.what());
    return false;
}
