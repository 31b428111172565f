#include "openmpi/requests.hpp"

#include "openmpi/entries.h"
#include "openmpi/errors.hpp"
#include "openmpi/internals.h"

namespace farside {

HostRequest::HostRequest(const Payload& payload)
    : handle(farside_request_construct(payload.data, this)),
      pool(*static_cast<openmpi::RequestPool*>(payload.owner)) {}

HostRequest::~HostRequest() { farside_request_destruct(handle); }

namespace openmpi {
namespace {

void unlink_failed(HostRequest& request) noexcept {
    *request.link_to_failed = request.next_failed;
    if (request.next_failed) request.next_failed->link_to_failed = request.link_to_failed;
    request.link_to_failed = nullptr;
}

}  // namespace

RequestPool::RequestPool(bool thread_multiple)
    : thread_multiple_(thread_multiple),
      requests_({.payload_size = farside_request_size, .chunk_items = 256, .owner = this}) {}

std::unique_lock<std::mutex> RequestPool::lock() {
    return thread_multiple_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
}

HostRequest& RequestPool::start(MPI_Win window) {
    const auto guard = lock();
    HostRequest* request = requests_.get();
    if (!request) {
        fail(Status::no_memory, "no memory for another request, with ", requests_.in_use(),
             " outstanding.\nComplete some before starting more.");
    }
    request->window = window;
    request->holders.store(2, std::memory_order_relaxed);  // the engine and the program
    farside_request_start(request->handle, window);
    return *request;
}

void RequestPool::complete(HostRequest& request, Status status) noexcept {
    if (status == Status::ok) [[likely]] {
        farside_request_complete(request.handle, MPI_SUCCESS);
    } else {
        note_failure(request, status);
        farside_request_complete(request.handle, error_class(status));
    }
    drop(request);
}

void RequestPool::note_failure(HostRequest& request, Status status) noexcept {
    if (farside_program_is_over()) return;  // nobody will wait for it, and its window may be gone
    explain_error(request.window, describe(status));

    const auto guard = lock();
    request.next_failed = first_failed_;
    request.link_to_failed = &first_failed_;
    if (first_failed_) first_failed_->link_to_failed = &request.next_failed;
    first_failed_ = &request;
}

void RequestPool::drop(HostRequest& request) noexcept {
    if (thread_multiple_) {
        if (request.holders.fetch_sub(1, std::memory_order_acq_rel) > 1) return;
    } else if (request.holders.load(std::memory_order_relaxed) > 1) {
        request.holders.store(1, std::memory_order_relaxed);
        return;
    }
    const auto guard = lock();
    if (request.link_to_failed) unlink_failed(request);
    requests_.put(request);
}

void RequestPool::forget_window(MPI_Win window) noexcept {
    const auto guard = lock();
    for (HostRequest* request = first_failed_; request; request = request->next_failed) {
        if (request->window == window) farside_request_forget_window(request->handle);
    }
}

}  // namespace openmpi
}  // namespace farside

void farside_request_freed(void* owner) {
    auto& request = *static_cast<farside::HostRequest*>(owner);
    request.pool.drop(request);
}
