#include "pmpi/host/window_calls.hpp"

#include <climits>

#include "mpi/calls/calls.hpp"
#include "mpi/errors.hpp"
#include "pmpi/host/life.hpp"
#include "pmpi/host/shadows.hpp"
#include "pmpi/host/stock.hpp"
#include "pmpi/spokesman.hpp"

namespace farside::pmpi {
namespace {

/// Null on all ranks or on none.
Ref<mpi::Window> make_window(const Creation& call) {
    osc::WindowConfig config{.flavor = mpi::flavor_of(call.flavor),
                             .size = static_cast<std::size_t>(call.size),
                             .displacement_unit = static_cast<std::uint32_t>(
                                 std::clamp<MPI_Aint>(call.displacement_unit, INT_MIN, INT_MAX))};
    if (call.flavor == MPI_WIN_FLAVOR_CREATE) config.base = call.base;
    InfoValue value;
    MPI_Win shadow = MPI_WIN_NULL;
    Ref<mpi::Window> window = mpi::Window::create(
        call.comm, config, [&](const char* key) { return look_up(call.info, key, value); },
        [&](mpi::Hints hints) {
            if (call.displacement_unit > INT_MAX)
                mpi::refuse(MPI_ERR_DISP, "the displacement unit ", call.displacement_unit,
                            " is over the limit of ", INT_MAX);
            shadow = make_shadow();
            return make<Window>(shadow, call.comm, std::move(hints));
        });
    if (!window && shadow != MPI_WIN_NULL) free_shadow(shadow);
    return window;
}

/// Null for a key that isn't predefined.
void* c_attribute(Window::Attributes& attributes, int key) {
    if (key == MPI_WIN_SIZE) return &attributes.size;
    if (key == MPI_WIN_DISP_UNIT) return &attributes.displacement_unit;
    if (key == MPI_WIN_CREATE_FLAVOR) return &attributes.flavor;
    return key == MPI_WIN_MODEL ? &attributes.model : nullptr;
}

/// `key` is C's.
std::optional<MPI_Aint> fortran_attribute(MPI_Win win, int key) {
    Window* window = Window::of(win);
    if (!window) return std::nullopt;
    if (key == MPI_WIN_BASE) return reinterpret_cast<MPI_Aint>(window->attributes.base);
    if (key == MPI_WIN_SIZE) return window->attributes.size;
    const void* number = c_attribute(window->attributes, key);
    return number ? std::optional<MPI_Aint>(*static_cast<const int*>(number)) : std::nullopt;
}

}  // namespace

bool Creation::is_ours() const {
    if (!is_running()) {
        attempt([] {
            tell_user("windows stay on the MPI's own stack, because MPI_Init is not in force.");
        });
        return false;
    }
    const bool allocates = flavor == MPI_WIN_FLAVOR_ALLOCATE || flavor == MPI_WIN_FLAVOR_SHARED;
    int joins_groups = 1;
    if (comm && comm != MPI_COMM_NULL) PMPI_Comm_test_inter(comm, &joins_groups);
    return !joins_groups && win && info && (base || !allocates);
}

int Creation::perform() const noexcept {
    *win = MPI_WIN_NULL;
    // What Open MPI 4.1 refuses before its component is asked, and so without the other ranks.
    int code = size < 0                                                    ? MPI_ERR_SIZE
               : flavor == MPI_WIN_FLAVOR_CREATE && displacement_unit <= 0 ? MPI_ERR_DISP
                                                                           : MPI_ERR_WIN;
    try {
        if (const Ref<mpi::Window> made =
                code == MPI_ERR_WIN ? make_window(*this) : Ref<mpi::Window>()) {
            auto& window = static_cast<Window&>(*made);
            void* memory =
                flavor == MPI_WIN_FLAVOR_CREATE ? base : window.engine().local_segment().base;
            window.attributes = {memory, size, static_cast<int>(displacement_unit), flavor};
            window.enter();
            if (flavor != MPI_WIN_FLAVOR_CREATE && base) *static_cast<void**>(base) = memory;
            *win = window.handle();
            return MPI_SUCCESS;
        }
    } catch (const std::exception& error) {
        mpi::warn_as_rank(error.what());
        code = MPI_ERR_WIN;
    }
    PMPI_Comm_call_errhandler(comm, code);
    return code;
}

int win_free(MPI_Win* win) {
    Window* window = win ? Window::of(*win) : nullptr;
    if (!window) return FARSIDE_STOCK(PMPI_Win_free)(win);
    int code = mpi::guarded(mpi::Call::free, *window, [&] { window->close(); });
    // The program's callbacks for its attributes may still ask about the window.
    if (code == MPI_SUCCESS) code = free_shadow(*win);
    if (code != MPI_SUCCESS) return code;
    window->leave();
    *win = MPI_WIN_NULL;
    return MPI_SUCCESS;
}

int get_group(mpi::Window& window, MPI_Group* group) {
    return mpi::guarded(mpi::Call::get_group, window, [&] {
        mpi::require(group, "group");
        const int nobody = 0;
        PMPI_Group_excl(static_cast<Window&>(window).group(), 0, &nobody, group);
    });
}

int get_info(mpi::Window& window, MPI_Info* info) {
    return mpi::guarded(mpi::Call::get_info, window, [&] {
        mpi::require(info, "info");
        PMPI_Info_create(info);
        for (std::size_t index = 0; const std::string& value : window.hints().values())
            PMPI_Info_set(*info, mpi::Hints::known[index++].key, value.c_str());
    });
}

int set_info(mpi::Window& window, MPI_Info info) {
    return mpi::guarded(mpi::Call::set_info, window, [&] {
        if (!info) mpi::refuse(MPI_ERR_INFO, "the info is no handle");
        InfoValue room;
        for (const mpi::Hint& hint : mpi::Hints::known) {
            if (const char* value = look_up(info, hint.key, room))
                window.take_hint(hint.key, value);
        }
    });
}

int shared_query_c(mpi::Window& window, int rank, MPI_Aint* size, MPI_Aint* displacement_unit,
                   void* base) {
    int unit = 0;
    const int code =
        mpi::shared_query(window, rank, size, displacement_unit ? &unit : nullptr, base);
    if (code == MPI_SUCCESS && displacement_unit) *displacement_unit = unit;
    return code;
}

int get_attribute(MPI_Win win, int key, void* value, int* found) {
    Window* window = value && found ? Window::of(win) : nullptr;
    void* pointer = window ? c_attribute(window->attributes, key) : nullptr;
    if (!pointer && !(window && key == MPI_WIN_BASE))
        return FARSIDE_STOCK(PMPI_Win_get_attr)(win, key, value, found);
    *static_cast<void**>(value) = pointer ? pointer : window->attributes.base;
    *found = 1;
    return MPI_SUCCESS;
}

#ifdef OPEN_MPI
void get_fortran_attribute(MPI_Fint* win, MPI_Fint* key, MPI_Aint* value, MPI_Fint* found,
                           MPI_Fint* error) {
    static auto* const own = stock<decltype(get_fortran_attribute)>("pmpi_win_get_attr_");
    own(win, key, value, found, error);  // for its compiler's idea of .true.
    *value = fortran_attribute(PMPI_Win_f2c(*win), *key).value_or(*value);
}
#else
int get_fortran_attribute(MPI_Win win, int key, void* value, int* found, int kind) {
    static auto* const own = stock<decltype(get_fortran_attribute)>("MPII_Win_get_attr");
    // Fortran's keys are C's plus one.
    const std::optional<MPI_Aint> ours = fortran_attribute(win, key - 1);
    if (!ours)
        return fortran_attribute(win, key) ? get_attribute(win, key, value, found)
                                           : own(win, key, value, found, kind);
    *static_cast<MPI_Aint*>(value) = *ours;
    *found = 1;
    return MPI_SUCCESS;
}
#endif

}  // namespace farside::pmpi
