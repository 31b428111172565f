// A back end's table of calls. Each passes what is not about one of our windows to the MPI.

#include <algorithm>
#include <string_view>
#include <tuple>

#include "mpi/calls/direct.hpp"
#include "mpi/calls/entry.hpp"
#include "pmpi/host/life.hpp"
#include "pmpi/host/request_errors.hpp"
#include "pmpi/host/stock.hpp"
#include "pmpi/host/window_calls.hpp"

namespace farside::pmpi {
namespace {

/// A call's name, as a template's argument.
template <std::size_t Size>
struct Name {
    // NOLINTNEXTLINE(google-explicit-constructor,modernize-avoid-c-arrays)
    constexpr Name(const char (&literal)[Size]) { std::ranges::copy(literal, text.begin()); }
    std::array<char, Size> text{};
};

template <Name Call, class... Arguments>
int pass_on(Arguments... arguments) {
    static auto* const own = stock<int(Arguments...)>(Call.text.data());
    return own ? own(arguments...) : MPI_ERR_UNSUPPORTED_OPERATION;
}

template <Name Call, class Signature, auto Ours, auto Attempt>
struct OnWindow;

template <Name Call, class... Arguments, auto Ours, auto Attempt>
struct OnWindow<Call, int(Arguments...), Ours, Attempt> {
    using Adapter = mpi::Entry<int(Arguments...), Ours, Attempt>;

    [[gnu::flatten]] static int call(Arguments... arguments) {
        Window* window = Window::at_hand(Adapter::handle(arguments...));
        return window ? Adapter::call(*window, arguments...) : search(arguments...);
    }

    [[gnu::noinline]] static int search(Arguments... arguments) {
        Window* window = Window::of(Adapter::handle(arguments...));
        return window ? mpi::Entry<int(Arguments...), Ours>::call(*window, arguments...)
                      : pass_on<Call>(arguments...);
    }
};

template <Name Call>
int create(const Creation& creation, auto... arguments) {
    return creation.is_ours() ? creation.perform() : pass_on<Call>(arguments...);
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

/// One of the Wait and Test family, whose statuses come last. `Counted` is the place of the
/// argument that gives their number, if there may be several.
template <Name Call, int Counted, class... Arguments>
int complete_requests(Arguments... arguments) {
    const std::tuple all{arguments...};
    const int* count = nullptr;
    if constexpr (Counted == 0) count = &std::get<0>(all);
    if constexpr (Counted > 0) count = std::get<Counted>(all);
    return completing([&] { return pass_on<Call>(arguments...); },
                      std::get<sizeof...(Arguments) - 1>(all), count);
}

int wait(MPI_Request* request, MPI_Status* status) {
    if (mpi::try_wait(request, status)) return MPI_SUCCESS;
    return complete_requests<"PMPI_Wait", -1>(request, status);
}

/// The signature of a call's large-count form, which older headers don't declare.
template <class Signature, auto Ours>
struct Large;

template <class... Outer, class... Inner, int (*Ours)(Inner...)>
struct Large<int(Outer...), Ours> {
    using Signature =
        int(std::conditional_t<std::is_same_v<Inner, mpi::Window&>, MPI_Win, Inner>...);
};

struct Row {
    Row(std::string_view call, auto* ours) : name(call), function(reinterpret_cast<void*>(ours)) {}
    std::string_view name;
    void* function;
};

#define ON_WINDOW(name, ours, attempt) \
    Row(#name, OnWindow<#name, decltype(name), ours, attempt>::call)
#define LARGE(name, ours, attempt) \
    Row(#name "_c",                \
        OnWindow<#name "_c", Large<decltype(name), ours>::Signature, ours, attempt>::call)
#define BOTH(name, ours, attempt) ON_WINDOW(name, ours, attempt), LARGE(name, ours, attempt)
#define COMPLETE(name, counted) \
    Row(#name, static_cast<decltype(name)*>(complete_requests<#name, counted>))
#define ALLOCATE(name, unit, flavor) Row(name, win_allocate<name, unit, flavor>)

void* function_for(std::string_view name) {
    const std::array rows{
        Row("PMPI_Init", init),
        Row("PMPI_Init_thread", init_thread),
        Row("PMPI_T_init_thread", init_tools),
        Row("PMPI_Finalize", finalize),
        Row("PMPI_Alloc_mem", alloc_mem),
        Row("PMPI_Free_mem", free_mem),
        Row("PMPI_Win_create", win_create<"PMPI_Win_create", int>),
        Row("PMPI_Win_create_c", win_create<"PMPI_Win_create_c", MPI_Aint>),
        ALLOCATE("PMPI_Win_allocate", int, MPI_WIN_FLAVOR_ALLOCATE),
        ALLOCATE("PMPI_Win_allocate_c", MPI_Aint, MPI_WIN_FLAVOR_ALLOCATE),
        ALLOCATE("PMPI_Win_allocate_shared", int, MPI_WIN_FLAVOR_SHARED),
        ALLOCATE("PMPI_Win_allocate_shared_c", MPI_Aint, MPI_WIN_FLAVOR_SHARED),
        Row("PMPI_Win_create_dynamic", win_create_dynamic),
        Row("PMPI_Win_free", win_free),
        Row("PMPI_Win_get_attr", get_attribute),
#ifdef OPEN_MPI
        Row("pmpi_win_get_attr_", get_fortran_attribute),
#else
        Row("MPII_Win_get_attr", get_fortran_attribute),
#endif
        ON_WINDOW(PMPI_Win_get_group, get_group, nullptr),
        ON_WINDOW(PMPI_Win_get_info, get_info, nullptr),
        ON_WINDOW(PMPI_Win_set_info, set_info, nullptr),
        ON_WINDOW(PMPI_Win_attach, mpi::attach, nullptr),
        ON_WINDOW(PMPI_Win_detach, mpi::detach, nullptr),
        ON_WINDOW(PMPI_Win_shared_query, mpi::shared_query, nullptr),
        LARGE(PMPI_Win_shared_query, shared_query_c, nullptr),
        BOTH(PMPI_Put, mpi::put, mpi::try_put),
        BOTH(PMPI_Get, mpi::get, mpi::try_get),
        BOTH(PMPI_Accumulate, mpi::accumulate, mpi::try_accumulate),
        BOTH(PMPI_Get_accumulate, mpi::get_accumulate, mpi::try_get_accumulate),
        ON_WINDOW(PMPI_Fetch_and_op, mpi::fetch_and_op, mpi::try_fetch_and_op),
        ON_WINDOW(PMPI_Compare_and_swap, mpi::compare_and_swap, mpi::try_compare_and_swap),
        BOTH(PMPI_Rput, mpi::rput, mpi::try_rput),
        BOTH(PMPI_Rget, mpi::rget, mpi::try_rget),
        BOTH(PMPI_Raccumulate, mpi::raccumulate, nullptr),
        BOTH(PMPI_Rget_accumulate, mpi::rget_accumulate, nullptr),
        ON_WINDOW(PMPI_Win_fence, mpi::fence, nullptr),
        ON_WINDOW(PMPI_Win_post, mpi::post, nullptr),
        ON_WINDOW(PMPI_Win_start, mpi::start, nullptr),
        ON_WINDOW(PMPI_Win_complete, mpi::complete, nullptr),
        ON_WINDOW(PMPI_Win_wait, mpi::wait, nullptr),
        ON_WINDOW(PMPI_Win_test, mpi::test, nullptr),
        ON_WINDOW(PMPI_Win_lock, mpi::lock, nullptr),
        ON_WINDOW(PMPI_Win_unlock, mpi::unlock, nullptr),
        ON_WINDOW(PMPI_Win_lock_all, mpi::lock_all, nullptr),
        ON_WINDOW(PMPI_Win_unlock_all, mpi::unlock_all, nullptr),
        ON_WINDOW(PMPI_Win_sync, mpi::sync, nullptr),
        ON_WINDOW(PMPI_Win_flush, mpi::flush, mpi::try_flush),
        ON_WINDOW(PMPI_Win_flush_all, mpi::flush_all, mpi::try_flush_all),
        ON_WINDOW(PMPI_Win_flush_local, mpi::flush_local, mpi::try_flush),
        ON_WINDOW(PMPI_Win_flush_local_all, mpi::flush_local_all, mpi::try_flush_all),
        Row("PMPI_Wait", wait),
        COMPLETE(PMPI_Test, -1),
        COMPLETE(PMPI_Waitany, -1),
        COMPLETE(PMPI_Testany, -1),
        COMPLETE(PMPI_Waitall, 0),
        COMPLETE(PMPI_Testall, 0),
        COMPLETE(PMPI_Waitsome, 2),
        COMPLETE(PMPI_Testsome, 2),
    };
    const auto* row = std::ranges::find(rows, name, &Row::name);
    return row == rows.end() ? nullptr : row->function;
}

#undef ON_WINDOW
#undef LARGE
#undef BOTH
#undef COMPLETE
#undef ALLOCATE

}  // namespace
}  // namespace farside::pmpi

void* farside_back_end_call(const char* name) { return farside::pmpi::function_for(name); }
