// A window's life.

#include "openmpi/osc/window.hpp"

#include <climits>

#include "mpi/calls/direct.hpp"
#include "mpi/entries/entries.hpp"
#include "mpi/entries/stock.hpp"
#include "mpi/errors.hpp"
#include "mpi/window/table.hpp"
#include "openmpi/osc/entries.h"

namespace farside::openmpi {

Window::Window(MPI_Win win, mpi::Hints hints)
    : mpi::Window(win, std::move(hints)), ranks_(farside_window_group(win)), requests_{win} {
    farside_module_install(win, module.data());
}

Window::~Window() {
    drop_engine();
    RequestPool::instance->orphan(requests_);
    farside_module_install(handle(), nullptr);
}

void Window::translate(MPI_Group group, std::span<int> ranks) {
    for (int member = 0; int& rank : ranks)
        rank = ranks_.rank_of(farside_group_member(group, member++)).value_or(MPI_UNDEFINED);
}

}  // namespace farside::openmpi

using namespace farside;

namespace {

/// Open MPI parses this key before any component sees it, and may crash on a bad value. So the
/// value gets past it under another name.
constexpr const char* fragile_key = "accumulate_ops";
constexpr const char* its_cover = "farside_accumulate_ops";

int wait_for_request(MPI_Request* request, MPI_Status* status) {
    return mpi::try_wait(request, status) ? MPI_SUCCESS
                                          : mpi::call_stock<"PMPI_Wait">(request, status);
}

}  // namespace

std::span<const mpi::Entry> mpi::host::entries() {
    static const Entry only("PMPI_Wait", wait_for_request);
    return {&only, 1};
}

std::optional<int> mpi::host::create_window(const Creation& call) {
    if (call.displacement_unit > INT_MAX) return MPI_ERR_DISP;
    MPI_Info info = call.info;
    InfoValue room;
    if (const char* value = look_up(info, fragile_key, room)) {
        PMPI_Info_dup(call.info, &info);
        PMPI_Info_delete(info, fragile_key);
        PMPI_Info_set(info, its_cover, value);
    }
    const int code =
        farside_window_make(call.flavor, call.base, call.size,
                            static_cast<int>(call.displacement_unit), info, call.comm, call.win);
    if (info != call.info) PMPI_Info_free(&info);
    return code;
}

/// Open MPI discards parts of a window even when freeing it fails, so it isn't asked until then.
int mpi::host::free_window(Window& window, MPI_Win* win) {
    const int code = guarded(Call::free, window, [&] { window.close(); });
    return code == MPI_SUCCESS ? call_stock<"PMPI_Win_free">(win)
                               : raise(*win, code, "MPI_Win_free");
}

int mpi::host::raise(MPI_Win win, int error_class, const char* call) {
    return farside_window_raise(win, error_class, call);
}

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
                          MPI_Comm comm, opal_info_t* info, int flavor) {
    osc::WindowConfig config{.flavor = mpi::flavor_of(flavor),
                             .size = size,
                             .displacement_unit = static_cast<std::uint32_t>(displacement_unit)};
    if (config.flavor == osc::Flavor::create) config.base = *base;
    std::array<char, MPI_MAX_INFO_VAL + 1> value;
    const auto [window, error_class] = mpi::Window::create(
        comm, config,
        [&](const char* key) {
            const bool has_it = farside_info_get(info, key, value.data()) ||
                                (std::string_view(key) == fragile_key &&
                                 farside_info_get(info, its_cover, value.data()));
            return has_it ? value.data() : nullptr;
        },
        [&](mpi::Hints hints) { return make<openmpi::Window>(win, std::move(hints)); });
    if (!window) return error_class != MPI_SUCCESS ? error_class : FARSIDE_STANDS_ASIDE;
    if (config.flavor == osc::Flavor::allocate || config.flavor == osc::Flavor::shared)
        *base = window->engine().local_segment().base;
    // With a front the bindings never see the window's info, and subscribing is slow.
    if (!mpi::stock_symbol) {
        window->hints().for_each(
            [&](const char* key, const char* text) { farside_window_subscribe(win, key, text); });
    }
    return MPI_SUCCESS;
}

int farside_window_free(MPI_Win win) {
    openmpi::Window& window = openmpi::Window::of(win);
    // The other ranks take no part in freeing a window that the program has leaked.
    const int code = farside_program_is_over()
                         ? MPI_SUCCESS
                         : mpi::guarded(mpi::Call::free, window, [&] { window.close(); });
    if (code == MPI_SUCCESS) mpi::window_table::remove(window);
    return code;
}

bool farside_window_takes_hint(MPI_Win win, const char* key, const char* value) try {
    return openmpi::Window::of(win).take_hint(key, value);
} catch (const std::exception& error) {
    mpi::warn_as_rank(error.what());
    return false;
}
