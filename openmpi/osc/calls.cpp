// The two ways into a window's calls. One is its table, behind Open MPI's bindings. But those take
// as long as a put by load and store, check nothing that we don't, and refuse some correct calls.
// So where the front is preloaded, a shortcut goes around them.

#include <array>
#include <string_view>

#include "mpi/calls/direct.hpp"
#include "mpi/calls/entry.hpp"
#include "openmpi/osc/window.hpp"

namespace farside::openmpi {
namespace {

template <class Signature, auto Call, auto Attempt>
struct Ways;

template <auto Call, auto Attempt, class... Arguments>
struct Ways<int(Arguments...), Call, Attempt> {
    using Adapter = mpi::Entry<int(Arguments...), Call, Attempt>;

    [[gnu::flatten]] static int from_table(Arguments... arguments) {
        Window& window = Window::of(Adapter::handle(arguments...));
        return Adapter::attempt(window, arguments...) ? MPI_SUCCESS : in_full(window, arguments...);
    }

    [[gnu::flatten]] static int shortcut(Arguments... arguments) {
        Window* window = Window::if_ours(Adapter::handle(arguments...));
        if (!window) return binding.load()(arguments...);
        return Adapter::attempt(*window, arguments...) ? MPI_SUCCESS : raising(arguments...);
    }
    static void* before(void* stock, const char* its_name) noexcept {
        name = its_name;
        binding = reinterpret_cast<decltype(&shortcut)>(stock);
        return reinterpret_cast<void*>(shortcut);
    }

private:
    [[gnu::always_inline]] static int in_full(Window& window, Arguments... arguments) {
        window.recover();
        return Adapter::in_full(window, arguments...);
    }
    /// Kept apart, so that the attempt needs no stack frame.
    [[gnu::noinline]] static int raising(Arguments... arguments) {
        MPI_Win win = Adapter::handle(arguments...);
        const int code = in_full(Window::of(win), arguments...);
        return code == MPI_SUCCESS ? code : farside_window_raise(win, code, name);
    }

    static inline std::atomic<const char*> name;
    static inline std::atomic<int (*)(Arguments...)> binding;
};

#define WAYS(entry, call, attempt) \
    farside::openmpi::Ways<decltype(PMPI_##call), farside::mpi::entry, farside::mpi::attempt>

struct WaitShortcut {
    static int call(MPI_Request* request, MPI_Status* status) {
        return mpi::try_wait(request, status) ? MPI_SUCCESS : binding.load()(request, status);
    }
    static void* before(void* stock, const char* /*its_name*/) noexcept {
        binding = reinterpret_cast<decltype(&call)>(stock);
        return reinterpret_cast<void*>(call);
    }

    static inline std::atomic<decltype(&call)> binding;
};

struct Shortcut {
    const char* name;
    void* (*before)(void* stock, const char* its_name) noexcept;
};

#define SHORTCUT(entry, call, attempt) Shortcut{"MPI_" #call, WAYS(entry, call, attempt)::before},
constexpr std::array shortcuts{FARSIDE_OSC_CALLS(SHORTCUT)
                                   Shortcut{"MPI_Wait", WaitShortcut::before}};
#undef SHORTCUT

}  // namespace
}  // namespace farside::openmpi

#define TABLE_ENTRY(entry, call, attempt) \
    decltype(farside_##entry) farside_##entry = WAYS(entry, call, attempt)::from_table;
FARSIDE_OSC_CALLS(TABLE_ENTRY)
#undef TABLE_ENTRY
#undef WAYS

/// What is to stand before `stock`, the binding with that PMPI_ name; null if nothing.
extern "C" FARSIDE_API void* farside_shortcut(const char* name, void* stock) {
    for (const auto& shortcut : farside::openmpi::shortcuts) {
        if (std::string_view(name).substr(1) == shortcut.name)
            return shortcut.before(stock, shortcut.name);
    }
    return nullptr;
}
