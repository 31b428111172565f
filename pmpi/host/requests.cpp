#include "pmpi/host/requests.hpp"

#include <algorithm>
#include <atomic>

#include "mpi/entries/stock.hpp"
#include "mpi/errors.hpp"
#include "mpi/window/window.hpp"
#include "pmpi/host/progress.hpp"
#include "pmpi/host/request_errors.hpp"

namespace farside {

/// Lives until the engine has completed it and the MPI has freed it, in either order.
struct HostRequest {
    void drop() noexcept {
        if (holders.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
    }

    MPI_Win window;
    MPI_Request handle = MPI_REQUEST_NULL;
    Status status = Status::ok;
    std::atomic<bool> complete = false;
    std::atomic<int> holders = 2;
};

namespace pmpi {
namespace {

/// MPIX_Grequest_start, whose requests MPICH's family polls while it waits for them.
using StartPolled = int(MPI_Grequest_query_function*, MPI_Grequest_free_function*,
                        MPI_Grequest_cancel_function*, int (*)(void*, MPI_Status*),
                        int (*)(int, void**, double, MPI_Status*), void*, MPI_Request*);
StartPolled* start_polled = nullptr;

int query_request(void* state, MPI_Status* status) {
    status->MPI_SOURCE = MPI_ANY_SOURCE;
    status->MPI_TAG = MPI_ANY_TAG;
    PMPI_Status_set_elements(status, MPI_BYTE, 0);
    PMPI_Status_set_cancelled(status, 0);
    const auto* request = static_cast<HostRequest*>(state);
    if (request && request->status != Status::ok)
        note_failure(request->window, request->status, *status);
    return MPI_SUCCESS;
}

int free_request(void* state) {
    if (state) static_cast<HostRequest*>(state)->drop();
    return MPI_SUCCESS;
}

int cancel_request(void* /*state*/, int /*is_complete*/) { return MPI_SUCCESS; }

int poll_request(void* /*state*/, MPI_Status* /*status*/) {
    poll_engine();
    return MPI_SUCCESS;
}

int await_requests(int count, void** states, double /*timeout*/, MPI_Status* /*status*/) {
    constexpr unsigned polls_per_host_progress = 64;
    unsigned polls = 0;
    for (void* state : std::span(states, count)) {
        while (!static_cast<HostRequest*>(state)->complete.load(std::memory_order_acquire)) {
            poll_engine();
            if (++polls % polls_per_host_progress == 0) mpi::host::progress();
        }
    }
    return MPI_SUCCESS;
}

MPI_Request send_to_nobody() {
    MPI_Request request = MPI_REQUEST_NULL;
    PMPI_Isend(nullptr, 0, MPI_BYTE, MPI_PROC_NULL, 0, mpi::host::quiet_communicator(), &request);
    return request;
}

/// Intel MPI counts the uses of its complete request. MPICH's family doesn't for a built-in one.
bool is_never_freed([[maybe_unused]] MPI_Request request) {
#if defined(MPI_ABI_VERSION)
    return false;
#elif defined(OPEN_MPI)
    return true;
#else
    constexpr unsigned kind_shift = 30;
    return static_cast<unsigned>(request) >> kind_shift ==
           static_cast<unsigned>(MPI_COMM_WORLD) >> kind_shift;
#endif
}

}  // namespace

void start_requests() {
#ifndef OPEN_MPI
    start_polled = mpi::stock<StartPolled>("MPIX_Grequest_start");
#endif
    // Most MPIs have one request for all that is complete from the start.
    std::array pair{send_to_nobody(), send_to_nobody()};
    if (pair[0] == pair[1] && is_never_freed(pair[0])) mpi::host::finished_request = pair[0];
    for (MPI_Request& request : pair) mpi::call_stock<"PMPI_Wait">(&request, MPI_STATUS_IGNORE);
}

MPI_Request start_endless_request() {
    MPI_Request request = MPI_REQUEST_NULL;
    PMPI_Grequest_start(query_request, free_request, cancel_request, nullptr, &request);
    return request;
}

}  // namespace pmpi

namespace mpi::host {

MPI_Request finished_request = MPI_REQUEST_NULL;

HostRequest* create_request(Window& window) {
    using namespace pmpi;
    std::unique_ptr<HostRequest> request(new HostRequest{window.handle()});
    const int code = start_polled
                         ? start_polled(query_request, free_request, cancel_request, poll_request,
                                        await_requests, request.get(), &request->handle)
                         : PMPI_Grequest_start(query_request, free_request, cancel_request,
                                               request.get(), &request->handle);
    if (code != MPI_SUCCESS) {
        fail(Status::no_memory,
             "the MPI has no room for another request.\nComplete some before starting more.");
    }
    return request.release();
}

void complete_request(HostRequest& request, Status status) noexcept {
    request.status = status;
    if (is_running()) PMPI_Grequest_complete(request.handle);
    request.complete.store(true, std::memory_order_release);
    request.drop();
}

MPI_Request hand_over(HostRequest* request) {
    if (request) return request->handle;
    return finished_request != MPI_REQUEST_NULL ? finished_request : pmpi::send_to_nobody();
}

void discard(HostRequest& request) noexcept {
    MPI_Request handle = request.handle;
    PMPI_Request_free(&handle);
}

}  // namespace mpi::host
}  // namespace farside
