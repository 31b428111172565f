// Open MPI's bindings take as long as a put by load and store, and check nothing that its inline
// attempt doesn't. So where the front is preloaded, the attempt comes first.

#include <algorithm>
#include <string_view>

#include "mpi/calls/direct.hpp"
#include "mpi/calls/entry.hpp"
#include "openmpi/osc/window.hpp"

namespace farside::openmpi {
namespace {

template <auto Call, auto Attempt, class Signature>
struct Shortcut;

template <auto Call, auto Attempt, class... Arguments>
struct Shortcut<Call, Attempt, int(Arguments...)> {
    using Adapter = mpi::Entry<int(Arguments...), Call, Attempt>;

    [[gnu::flatten]] static int call(Arguments... arguments) {
        Window* window = Window::if_ours(Adapter::handle(arguments...));
        return window && Adapter::attempt(*window, arguments...) ? MPI_SUCCESS
                                                                 : binding.load()(arguments...);
    }
    static void* before(void* stock) noexcept {
        binding = reinterpret_cast<decltype(&call)>(stock);
        return reinterpret_cast<void*>(call);
    }

    static inline std::atomic<int (*)(Arguments...)> binding;
};

struct WaitShortcut {
    static int call(MPI_Request* request, MPI_Status* status) {
        return mpi::try_wait(request, status) ? MPI_SUCCESS : binding.load()(request, status);
    }
    static void* before(void* stock) noexcept {
        binding = reinterpret_cast<decltype(&call)>(stock);
        return reinterpret_cast<void*>(call);
    }

    static inline std::atomic<decltype(&call)> binding;
};

struct Row {
    std::string_view name;
    void* (*before)(void* stock) noexcept;
};

#define SHORTCUT(name, call, attempt) \
    Row { #name, Shortcut < mpi::call, mpi::attempt, decltype(name)> ::before }

constexpr std::array shortcuts{
    SHORTCUT(PMPI_Put, put, try_put),
    SHORTCUT(PMPI_Get, get, try_get),
    SHORTCUT(PMPI_Accumulate, accumulate, try_accumulate),
    SHORTCUT(PMPI_Get_accumulate, get_accumulate, try_get_accumulate),
    SHORTCUT(PMPI_Fetch_and_op, fetch_and_op, try_fetch_and_op),
    SHORTCUT(PMPI_Compare_and_swap, compare_and_swap, try_compare_and_swap),
    SHORTCUT(PMPI_Rput, rput, try_rput),
    SHORTCUT(PMPI_Rget, rget, try_rget),
    SHORTCUT(PMPI_Win_flush, flush, try_flush),
    SHORTCUT(PMPI_Win_flush_all, flush_all, try_flush_all),
    SHORTCUT(PMPI_Win_flush_local, flush_local, try_flush),
    SHORTCUT(PMPI_Win_flush_local_all, flush_local_all, try_flush_all),
    Row{"PMPI_Wait", WaitShortcut::before},
};

#undef SHORTCUT

}  // namespace
}  // namespace farside::openmpi

/// What is to stand before `stock`, the binding of that name; null if nothing.
extern "C" FARSIDE_API void* farside_shortcut(const char* name, void* stock) {
    using namespace farside::openmpi;
    const auto* row = std::ranges::find(shortcuts, name, &Row::name);
    return row == shortcuts.end() ? nullptr : row->before(stock);
}
