#include "osc_rdma/message/fetches.hpp"

#include "mca/datatype/copy.hpp"

namespace farside::osc {

void Fetches::expect(const Operation& operation, Request* request) {
    const Buffer& result = operation.result;
    accelerator::Device* device = operation.placement.result;
    pending_.push({operation.result_base(), operation.size, request,
                   result.type->dense() && !device
                       ? nullptr
                       : std::make_unique<Layout>(*result.type, result.count, device)});
    if (request) request->add_child();
}

void Fetches::add(void* result, std::size_t size, Request* request) {
    pending_.push({static_cast<std::byte*>(result), size, request, nullptr});
    if (request) request->add_child();
}

Fetches::Fetch& Fetches::next() {
    if (pending_.empty()) wire::malformed("a reply that nothing asked for");
    return pending_.front();
}

void Fetches::advance(Fetch& fetch, std::size_t size, Status status) noexcept {
    if (!fetch.layout) fetch.to += size;
    fetch.left -= size;
    if (fetch.left != 0) return;
    if (fetch.request) fetch.request->finish_child(status);
    pending_.pop();
}

void Fetches::deliver(ByteView data) {
    while (!data.empty()) {
        Fetch& fetch = next();
        const std::size_t size = std::min(data.size(), fetch.left);
        if (fetch.layout) {
            const Datatype& type = *fetch.layout->type;
            if (type.covers_holes() && size % element_size(type.element()) != 0) {
                wire::malformed("part of an element");
            }
            if (accelerator::Device* device = fetch.layout->device) {
                is_writing_ = true;
                staging_.unpack(*device, fetch.to, fetch.layout->cursor, data.data(), size);
                if (fetch.request && size == fetch.left) finish_writes();
            } else {
                unpack(fetch.to, fetch.layout->cursor, data.data(), size);
            }
        } else {
            copy_bytes(fetch.to, data.data(), size);
        }
        data = data.subspan(size);
        advance(fetch, size, Status::ok);
    }
}

bool Fetches::refuse(std::uint64_t size, Status status) {
    Fetch& fetch = next();
    if (size > fetch.left || status == Status::ok) wire::malformed("refusal");
    finish_writes();
    const bool has_request = fetch.request != nullptr;
    if (has_request) fetch.request->note(status);
    advance(fetch, size, status);
    return has_request;
}

bool Fetches::fail_all(Status status) noexcept {
    if (std::exchange(is_writing_, false)) staging_.drain();
    bool any_request = false;
    while (!pending_.empty()) {
        Fetch& fetch = pending_.front();
        any_request |= fetch.request != nullptr;
        advance(fetch, fetch.left, status);
    }
    return any_request;
}

}  // namespace farside::osc
