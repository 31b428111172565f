#include "pmpi/host/attributes.hpp"

#include "mpi/entries/stock.hpp"
#include "mpi/window/table.hpp"
#include "pmpi/host/window.hpp"

namespace farside::pmpi {
namespace {

using mpi::stock;

Window* window_of(MPI_Win win) noexcept {
    return static_cast<Window*>(mpi::window_table::find(win));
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
    Window* window = window_of(win);
    if (!window) return std::nullopt;
    if (key == MPI_WIN_BASE) return reinterpret_cast<MPI_Aint>(window->attributes.base);
    if (key == MPI_WIN_SIZE) return window->attributes.size;
    const void* number = c_attribute(window->attributes, key);
    return number ? std::optional<MPI_Aint>(*static_cast<const int*>(number)) : std::nullopt;
}

}  // namespace

int get_attribute(MPI_Win win, int key, void* value, int* found) {
    Window* window = value && found ? window_of(win) : nullptr;
    void* pointer = window ? c_attribute(window->attributes, key) : nullptr;
    if (!pointer && !(window && key == MPI_WIN_BASE))
        return mpi::call_stock<"PMPI_Win_get_attr">(win, key, value, found);
    *static_cast<void**>(value) = pointer ? pointer : window->attributes.base;
    *found = 1;
    return MPI_SUCCESS;
}

#ifdef OPEN_MPI
void get_fortran_attribute(MPI_Fint* win, MPI_Fint* key, MPI_Aint* value, MPI_Fint* found,
                           MPI_Fint* error) {
    static auto* const own = stock<decltype(get_fortran_attribute)>("ompi_win_get_attr_f");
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
