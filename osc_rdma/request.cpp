#include "osc_rdma/request.hpp"

namespace farside::osc {

void Request::finish_child(Status status) noexcept {
    note(status);
    if (--pending_ != 0) return;
    host_request_ ? pool_.finished_.push(*this) : pool_.pool_.put(*this);
}

Request& Requests::begin() {
    Request* request = pool_.get();
    if (!request) fail(Status::no_memory, "there is no memory for another request.");
    request->pending_ = 1;
    request->status_ = Status::ok;
    request->host_request_ = nullptr;
    return *request;
}

HostRequest* Requests::publish(Request& request, void* window_handle) {
    if (request.pending_ > 1 || request.status_ != Status::ok) {
        request.host_request_ = host_.create_request(window_handle);
    }
    HostRequest* published = request.host_request_;
    request.finish_child(Status::ok);
    return published;
}

unsigned Requests::deliver_all() noexcept {
    unsigned count = 0;
    while (Request* request = finished_.pop()) {
        if (request->status_ != Status::ok) ++failures_;
        host_.complete_request(request->host_request_, request->status_);
        pool_.put(*request);
        ++count;
    }
    return count;
}

}  // namespace farside::osc
