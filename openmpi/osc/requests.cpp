#include "openmpi/osc/requests.hpp"

#include "mpi/errors.hpp"
#include "openmpi/osc/entries.h"
#include "openmpi/osc/window.hpp"

namespace farside {

HostRequest::HostRequest(const Payload& payload)
    : handle(farside_request_construct(payload.data, this)),
      pool(*static_cast<openmpi::RequestPool*>(payload.owner)) {}

HostRequest::~HostRequest() { farside_request_destruct(handle); }

namespace openmpi {
namespace {

void join(HostRequest& request, WindowRequests& siblings) noexcept {
    request.window = siblings.window;
    request.link = &siblings.first;
    request.next = std::exchange(siblings.first, &request);
    if (request.next) request.next->link = &request.next;
}

void leave_window(HostRequest& request) noexcept {
    request.window = MPI_WIN_NULL;
    *request.link = request.next;
    if (request.next) request.next->link = request.link;
}

}  // namespace

RequestPool::RequestPool(bool thread_multiple)
    : thread_multiple_(thread_multiple),
      requests_({.payload_size = farside_request_size, .chunk_items = 256, .owner = this}) {}

std::unique_lock<std::mutex> RequestPool::lock() {
    return thread_multiple_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
}

HostRequest& RequestPool::start(WindowRequests& siblings) {
    const auto guard = lock();
    HostRequest* request = requests_.get();
    if (!request) {
        fail(Status::no_memory, "no memory for another request, with ", requests_.in_use(),
             " outstanding.\nComplete some before starting more.");
    }
    join(*request, siblings);
    request->holders.store(2, std::memory_order_relaxed);  // the engine and the program
    farside_request_start(request->handle, siblings.window);
    return *request;
}

void RequestPool::complete(HostRequest& request, Status status) noexcept {
    int error = MPI_SUCCESS;
    if (status != Status::ok) [[unlikely]] {
        error = mpi::error_class(status);
        const auto guard = lock();
        if (request.window != MPI_WIN_NULL)
            mpi::explain_error(Window::of(request.window), describe(status));
    }
    farside_request_complete(request.handle, error);
    drop(request);
}

void RequestPool::drop(HostRequest& request) noexcept {
    if (thread_multiple_) {
        if (request.holders.fetch_sub(1, std::memory_order_acq_rel) > 1) return;
    } else if (request.holders.load(std::memory_order_relaxed) > 1) {
        request.holders.store(1, std::memory_order_relaxed);
        return;
    }
    const auto guard = lock();
    if (request.window != MPI_WIN_NULL) leave_window(request);
    requests_.put(request);
}

void RequestPool::orphan(WindowRequests& requests) noexcept {
    const auto guard = lock();
    while (HostRequest* request = requests.first) {
        farside_request_forget_window(request->handle);
        leave_window(*request);
    }
}

}  // namespace openmpi

namespace mpi::host {

MPI_Request finished_request = farside_finished_request;

HostRequest* create_request(Window& window) {
    return &openmpi::RequestPool::instance->start(static_cast<openmpi::Window&>(window).requests());
}

void complete_request(HostRequest& request, Status status) noexcept {
    request.pool.complete(request, status);
}

MPI_Request hand_over(HostRequest* request) { return request ? request->handle : finished_request; }

void discard(HostRequest& request) noexcept { request.pool.drop(request); }

}  // namespace mpi::host
}  // namespace farside

void farside_request_freed(void* owner) {
    auto& request = *static_cast<farside::HostRequest*>(owner);
    request.pool.drop(request);
}
