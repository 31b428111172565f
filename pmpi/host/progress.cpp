#include "pmpi/host/progress.hpp"

#include <sched.h>

#include <atomic>
#include <chrono>

#include "mpi/entries/stock.hpp"
#include "mpi/host.hpp"
#include "mpi/runtime.hpp"
#include "opal/log.hpp"
#include "pmpi/host/requests.hpp"

namespace farside {
namespace pmpi {
namespace {

using mpi::stock;

enum class Hook : std::uint8_t { none, polling, ending, barred };
std::atomic<Hook> async_hook = Hook::none;
std::atomic<bool> crowded = false;

void (*poll_open_mpi)() = nullptr;
/// Asking after it is the one way to poll any MPI that needs no collective and touches no message.
MPI_Request endless = MPI_REQUEST_NULL;

/// A turn of MPICH's own loop takes longer than a neighbour's round trip. So after one request this
/// stays a moment for the next, but never so long that the MPI's messages suffer.
void poll_while_busy() noexcept {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds longest_gap{1};
    constexpr std::chrono::microseconds longest_stay{8};
    if (crowded.load(std::memory_order_relaxed)) return poll_engine();
    if (mpi::runtime::progress() == 0) return;
    const Clock::time_point start = Clock::now();
    for (auto now = start, latest = start;
         now - latest < longest_gap && now - start < longest_stay;) {
        const bool was_busy = mpi::runtime::progress() != 0;
        now = Clock::now();
        if (was_busy) latest = now;
    }
}

/// As MPIX_Async_poll_function, which not every header of MPICH's ABI has. Returns 1 to end.
[[maybe_unused]] int poll_from_mpich(void* /*task*/) noexcept {
    if (async_hook.load(std::memory_order_relaxed) == Hook::polling) {
        poll_while_busy();
        return 0;
    }
    async_hook = Hook::barred;
    return 1;
}

void start_hook() noexcept {
#ifdef MPICH_VERSION
    const auto start = stock<int(int (*)(void*), void*, int)>("MPIX_Async_start");
    if (start && async_hook == Hook::none) {
        constexpr int default_stream = 0x3c000000;  // MPIX_STREAM_NULL
        async_hook = Hook::polling;
        start(poll_from_mpich, nullptr, default_stream);
    }
#endif
}

}  // namespace

void start_progress() {
    if (poll_open_mpi || endless != MPI_REQUEST_NULL) return;
    if (const auto add = stock<int(int (*)())>("opal_progress_register")) {
        add(mpi::runtime::progress);
        poll_open_mpi = stock<void()>("opal_progress");
        return;
    }
    endless = start_endless_request();
    start_hook();
}

void pause_hook() noexcept {
    // A callback of the program's may yet make the first window.
    async_hook = async_hook == Hook::polling ? Hook::ending : Hook::barred;
    while (async_hook != Hook::barred) mpi::host::progress();
}

void resume_hook() noexcept {
    async_hook = Hook::none;
    if (endless != MPI_REQUEST_NULL) start_hook();
}

void forget_progress() noexcept {
    async_hook = Hook::none;
    poll_open_mpi = nullptr;
}

void stop_progress() noexcept {
    if (poll_open_mpi) stock<int(int (*)())>("opal_progress_unregister")(mpi::runtime::progress);
    if (endless == MPI_REQUEST_NULL) return;
    PMPI_Grequest_complete(endless);
    PMPI_Request_free(&endless);
}

void poll_engine() noexcept {
    if (mpi::runtime::progress() == 0 && crowded.load(std::memory_order_relaxed)) sched_yield();
}

}  // namespace pmpi

void mpi::host::progress() {
    if (!is_running()) return;
    if (pmpi::poll_open_mpi) return pmpi::poll_open_mpi();
    int done = 0;
    PMPI_Request_get_status(pmpi::endless, &done, MPI_STATUS_IGNORE);
}

void mpi::host::on_crowding() noexcept {
    pmpi::crowded = true;
    attempt([] {
        const auto set_yield = stock<bool(bool)>("opal_progress_set_yield_when_idle");
        if (set_yield && !mca::user_setting("mpi_yield_when_idle")) set_yield(true);
    });
}

}  // namespace farside
