#pragma once

#include <memory>

#include "opal/queue.hpp"
#include "osc_rdma/device/staging.hpp"
#include "osc_rdma/operation.hpp"
#include "osc_rdma/request.hpp"

namespace farside::osc {

/// Where the data that one target owes this rank is to go. Replies come in the order of the
/// requests, so they carry nothing but the data.
class Fetches : NonMovable {
public:
    explicit Fetches(Staging& staging) noexcept : staging_(staging) {}
    ~Fetches() { fail_all(Status::wrong_epoch); }

    /// Makes the operation's result a child of `request`, if there is one.
    void expect(const Operation& operation, Request* request);
    [[gnu::always_inline]] void expect(void* result, std::size_t size, Request* request) {
        if (!request && !pending_.empty() && pending_.back().is_continued_by(result))
            pending_.back().left += size;
        else
            add(result, size, request);
    }
    /// Whether expect() may have to allocate.
    [[nodiscard]] bool full() const noexcept { return pending_.full(); }
    void deliver(ByteView data);
    /// Waits until what has been delivered to device memory is there.
    void finish_writes() {
        if (!is_writing_) [[likely]]
            return;
        staging_.finish();
        is_writing_ = false;
    }
    /// Skips `size` bytes. Returns false if there is no request to bear the error.
    [[nodiscard]] bool refuse(std::uint64_t size, Status status);
    /// Returns whether any request was among them.
    bool fail_all(Status status) noexcept;

private:
    struct Layout {
        Layout(const Datatype& type, std::size_t count, accelerator::Device* device)
            : type(type), cursor(type, count), device(device) {}
        Ref<const Datatype> type;
        Cursor cursor;
        accelerator::Device* device;  ///< null for host memory
    };
    struct Fetch {
        std::byte* to = nullptr;  ///< the next byte, or with a layout its base
        std::size_t left = 0;
        Request* request = nullptr;
        std::unique_ptr<Layout> layout;  ///< null if the result is dense, and on the host

        /// Results that fill a buffer in order, as a gather's do, are delivered by one copy.
        [[nodiscard]] bool is_continued_by(const void* result) const noexcept {
            return !request && !layout && to + left == result;
        }
    };

    void add(void* result, std::size_t size, Request* request);
    Fetch& next();
    void advance(Fetch& fetch, std::size_t size, Status status) noexcept;

    Queue<Fetch> pending_;
    Staging& staging_;
    bool is_writing_ = false;
};

}  // namespace farside::osc
