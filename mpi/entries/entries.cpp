// The table of calls that the front leads to. Each passes what is not about one of our windows to
// the MPI.

#include "mpi/entries/entries.hpp"

#include <climits>

#include "mca/lines/python.hpp"
#include "mca/lines/stack.hpp"
#include "mpi/calls/adapter.hpp"
#include "mpi/calls/direct.hpp"
#include "mpi/entries/memory.hpp"
#include "mpi/entries/stock.hpp"
#include "mpi/errors.hpp"
#include "mpi/report/early_end.hpp"
#include "mpi/window/table.hpp"

namespace farside::mpi {
namespace {

template <Name Call, class Signature, auto Ours, auto Attempt>
struct OnWindow;

template <Name Call, class... Arguments, auto Ours, auto Attempt>
struct OnWindow<Call, int(Arguments...), Ours, Attempt> {
    using Adapted = Adapter<int(Arguments...), Ours, Attempt>;

    [[gnu::flatten]] static int call(Arguments... arguments) {
        Window* window = window_table::at_hand(Adapted::handle(arguments...));
        return window && Adapted::attempt(*window, arguments...) ? MPI_SUCCESS
                                                                 : in_full(arguments...);
    }

    /// Kept apart, so that the attempt needs no stack frame.
    [[gnu::noinline]] static int in_full(Arguments... arguments) {
        MPI_Win win = Adapted::handle(arguments...);
        Window* window = window_table::find(win);
        if (!window) [[unlikely]]
            return call_stock<Call>(arguments...);
        const int code = Adapted::in_full(*window, arguments...);
        return code == MPI_SUCCESS ? code : host::raise(win, code, &Call.text[1]);
    }
};

/// The MPI gets a call whose handles or addresses are wrong, to refuse it in its own words.
bool is_sound(const Creation& call) {
    const bool allocates =
        call.flavor == MPI_WIN_FLAVOR_ALLOCATE || call.flavor == MPI_WIN_FLAVOR_SHARED;
    int joins_groups = 1;
    if (host::is_running() && call.comm && call.comm != MPI_COMM_NULL)
        PMPI_Comm_test_inter(call.comm, &joins_groups);
    return !joins_groups && call.win && call.info && (call.base || !allocates);
}

/// What Open MPI refuses without waiting for the other ranks.
int local_fault(const Creation& call) noexcept {
    if (call.size < 0) return MPI_ERR_SIZE;
    return call.flavor == MPI_WIN_FLAVOR_CREATE && call.displacement_unit <= 0 ? MPI_ERR_DISP
                                                                               : MPI_SUCCESS;
}

template <Name Call>
int create(const Creation& call, auto... arguments) {
    std::optional<int> code;
    if (is_sound(call))
        code = local_fault(call) != MPI_SUCCESS ? local_fault(call) : host::create_window(call);
    if (!code) return call_stock<Call>(arguments...);
    if (*code == MPI_SUCCESS) return MPI_SUCCESS;
    *call.win = MPI_WIN_NULL;
    PMPI_Comm_call_errhandler(call.comm, *code);
    return *code;
}

template <Name Call, class Unit>
int win_create(void* base, MPI_Aint size, Unit unit, MPI_Info info, MPI_Comm comm, MPI_Win* win) {
    return create<Call>({MPI_WIN_FLAVOR_CREATE, base, size, unit, info, comm, win}, base, size,
                        unit, info, comm, win);
}

template <Name Call, class Unit, int Flavor>
int win_allocate(MPI_Aint size, Unit unit, MPI_Info info, MPI_Comm comm, void* base, MPI_Win* win) {
    return create<Call>({Flavor, base, size, unit, info, comm, win}, size, unit, info, comm, base,
                        win);
}

int win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win* win) {
    return create<"PMPI_Win_create_dynamic">(
        {MPI_WIN_FLAVOR_DYNAMIC, nullptr, 0, 1, info, comm, win}, info, comm, win);
}

int win_free(MPI_Win* win) {
    Window* window = win ? window_table::find(*win) : nullptr;
    return window ? host::free_window(*window, win) : call_stock<"PMPI_Win_free">(win);
}

int abort_job(MPI_Comm comm, int code) {
    early_end::report_now("MPI_Abort");
    return call_stock<"PMPI_Abort">(comm, code);
}

/// The signature of a call's large-count form, which older headers don't declare.
template <class Signature, auto Ours>
struct Large;

template <class... Outer, class... Inner, int (*Ours)(Inner...)>
struct Large<int(Outer...), Ours> {
    using Signature = int(std::conditional_t<std::is_same_v<Inner, Window&>, MPI_Win, Inner>...);
};

/// A call that opens an epoch, with Python's line for its site.
template <auto Ours>
struct FromPython;

template <class... Inner, int (*Ours)(CallSite, Inner...)>
struct FromPython<Ours> {
    static int call(Inner... arguments) { return Ours(lines::python_site(), arguments...); }
};

#define ON_WINDOW(name, ours, attempt) \
    Entry(#name, OnWindow<#name, decltype(name), ours, attempt>::call)
#define LARGE(name, ours, attempt) \
    Entry(#name "_c",              \
          OnWindow<#name "_c", Large<decltype(name), ours>::Signature, ours, attempt>::call)
#define BOTH(name, ours, attempt) ON_WINDOW(name, ours, attempt), LARGE(name, ours, attempt)
#define OPENING(name, ours)                                                         \
    (lines::python::is_present() ? ON_WINDOW(name, FromPython<ours>::call, nullptr) \
                                 : ON_WINDOW(name, ours, nullptr))
#define ALLOCATE(name, unit, flavor) Entry(name, win_allocate<name, unit, flavor>)

void* function_for(std::string_view name) {
    const std::array common{
        Entry("PMPI_Abort", abort_job),
        Entry("PMPI_Alloc_mem", alloc_mem),
        Entry("PMPI_Free_mem", free_mem),
        Entry("PMPI_Win_create", win_create<"PMPI_Win_create", int>),
        Entry("PMPI_Win_create_c", win_create<"PMPI_Win_create_c", MPI_Aint>),
        ALLOCATE("PMPI_Win_allocate", int, MPI_WIN_FLAVOR_ALLOCATE),
        ALLOCATE("PMPI_Win_allocate_c", MPI_Aint, MPI_WIN_FLAVOR_ALLOCATE),
        ALLOCATE("PMPI_Win_allocate_shared", int, MPI_WIN_FLAVOR_SHARED),
        ALLOCATE("PMPI_Win_allocate_shared_c", MPI_Aint, MPI_WIN_FLAVOR_SHARED),
        Entry("PMPI_Win_create_dynamic", win_create_dynamic),
        Entry("PMPI_Win_free", win_free),
        ON_WINDOW(PMPI_Win_get_info, get_info, nullptr),
        ON_WINDOW(PMPI_Win_set_info, set_info, nullptr),
        ON_WINDOW(PMPI_Win_attach, attach, nullptr),
        ON_WINDOW(PMPI_Win_detach, detach, nullptr),
        ON_WINDOW(PMPI_Win_get_group, get_group, nullptr),
        ON_WINDOW(PMPI_Win_shared_query, shared_query, nullptr),
        LARGE(PMPI_Win_shared_query, shared_query_c, nullptr),
        BOTH(PMPI_Put, put, try_put),
        BOTH(PMPI_Get, get, try_get),
        BOTH(PMPI_Accumulate, accumulate, try_accumulate),
        BOTH(PMPI_Get_accumulate, get_accumulate, try_get_accumulate),
        ON_WINDOW(PMPI_Fetch_and_op, fetch_and_op, try_fetch_and_op),
        ON_WINDOW(PMPI_Compare_and_swap, compare_and_swap, try_compare_and_swap),
        BOTH(PMPI_Rput, rput, try_rput),
        BOTH(PMPI_Rget, rget, try_rget),
        BOTH(PMPI_Raccumulate, raccumulate, nullptr),
        BOTH(PMPI_Rget_accumulate, rget_accumulate, nullptr),
        OPENING(PMPI_Win_fence, fence),
        OPENING(PMPI_Win_post, post),
        OPENING(PMPI_Win_start, start),
        ON_WINDOW(PMPI_Win_complete, complete, nullptr),
        ON_WINDOW(PMPI_Win_wait, wait, nullptr),
        ON_WINDOW(PMPI_Win_test, test, nullptr),
        OPENING(PMPI_Win_lock, lock),
        ON_WINDOW(PMPI_Win_unlock, unlock, nullptr),
        OPENING(PMPI_Win_lock_all, lock_all),
        ON_WINDOW(PMPI_Win_unlock_all, unlock_all, nullptr),
        ON_WINDOW(PMPI_Win_sync, sync, nullptr),
        ON_WINDOW(PMPI_Win_flush, flush, try_flush),
        ON_WINDOW(PMPI_Win_flush_all, flush_all, try_flush_all),
        ON_WINDOW(PMPI_Win_flush_local, flush_local, try_flush),
        ON_WINDOW(PMPI_Win_flush_local_all, flush_local_all, try_flush_all),
    };
    for (const std::span<const Entry> entries : {std::span<const Entry>(common), host::entries()}) {
        const auto entry = std::ranges::find(entries, name, &Entry::name);
        if (entry != entries.end()) return entry->function;
    }
    return nullptr;
}

#undef ON_WINDOW
#undef LARGE
#undef BOTH
#undef OPENING
#undef ALLOCATE

}  // namespace

/// As pmpi/calls.h declares it.
extern "C" FARSIDE_API void* farside_host_call(const char* name, void* (*stock)(const char*)) {
    stock_symbol = stock;
    return function_for(name);
}

}  // namespace farside::mpi
