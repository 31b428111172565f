#include "accelerator_cuda/device.hpp"

#include <algorithm>
#include <utility>

namespace farside::accelerator::cuda {
namespace {

constexpr decltype(IpcHandle::component) own_name{"cuda"};

}  // namespace

StreamQueue::StreamQueue(const Driver& driver, Context context)
    : driver_(driver), context_(context) {
    const ContextScope scope(driver, context);
    try {
        driver.check(driver.create_stream(&stream_, stream_non_blocking), "make a stream");
        for (Event& event : events_)
            driver.check(driver.create_event(&event, event_disable_timing), "make an event");
        driver.check(driver.allocate_pinned(&pinned_, slots * slot_size, host_alloc_portable),
                     "allocate pinned memory");
    } catch (...) {
        for (Event event : events_) {
            if (event) driver.destroy_event(event);
        }
        if (stream_) driver.destroy_stream(stream_);
        throw;
    }
}

/// The driver may refuse a pitch, or rows that lie in several allocations.
bool StreamQueue::try_copy_2d(const Copy& copy) const noexcept {
    if (std::cmp_less(std::min(copy.to_stride, copy.from_stride), copy.length)) return false;
    const Copy2D rows{{.device = copy.from, .pitch = static_cast<std::size_t>(copy.from_stride)},
                      {.device = copy.to, .pitch = static_cast<std::size_t>(copy.to_stride)},
                      copy.length,
                      copy.count};
    return driver_.copy_2d(&rows, stream_) == Result::success;
}

void StreamQueue::copy(const Copy& copy) {
    const ContextScope scope(driver_, context_);
    ++copies_;
    if (copy.count > 1 && try_copy_2d(copy)) return;
    for (std::int64_t block = 0; std::cmp_less(block, copy.count); ++block) {
        driver_.check(driver_.copy(copy.to + block * copy.to_stride,
                                   copy.from + block * copy.from_stride, copy.length, stream_),
                      "start a copy");
    }
}

void StreamQueue::mark(unsigned slot) {
    marks_[slot] = copies_;
    if (copies_ == copies_done_) return;
    const ContextScope scope(driver_, context_);
    driver_.check(driver_.record_event(events_[slot], stream_), "record an event");
}

bool StreamQueue::has_reached(unsigned slot) {
    if (marks_[slot] <= copies_done_) return true;
    const ContextScope scope(driver_, context_);
    const Result result = driver_.query_event(events_[slot]);
    if (result == Result::not_ready) return false;
    driver_.check(result, "finish a copy");
    copies_done_ = marks_[slot];
    return true;
}

void StreamQueue::wait(unsigned slot) {
    if (marks_[slot] <= copies_done_) return;
    const ContextScope scope(driver_, context_);
    driver_.check(driver_.await_event(events_[slot]), "finish a copy");
    copies_done_ = marks_[slot];
}

void StreamQueue::release() noexcept {
    if (copies_done_ != copies_ && driver_.push_context(context_) == Result::success) {
        driver_.await_stream(stream_);
        Context popped = nullptr;
        driver_.pop_context(&popped);
    }
    copies_done_ = copies_;
    is_leased_ = false;
}

QueueLease ContextDevice::lease_queue() {
    const std::lock_guard guard(mutex_);
    for (StreamQueue& queue : queues_) {
        if (queue.try_lease()) return QueueLease(&queue);
    }
    return QueueLease(&queues_.emplace_back(driver_, context_));
}

std::optional<IpcHandle> ContextDevice::export_memory(const std::byte* address) {
    const ContextScope scope(driver_, context_);
    std::byte* start = nullptr;
    std::size_t size = 0;
    MemoryHandle handle{};
    if (driver_.get_address_range(&start, &size, address) != Result::success ||
        driver_.get_handle(&handle, start) != Result::success)
        return std::nullopt;
    return IpcHandle{own_name, static_cast<std::uint64_t>(address - start), handle.bytes};
}

IpcMapping ContextDevice::import_memory(const IpcHandle& handle) {
    const ContextScope scope(driver_, context_);
    std::byte* start = nullptr;
    if (handle.component != own_name ||
        driver_.open_handle(&start, {handle.opaque}, ipc_lazy_enable_peer_access) !=
            Result::success)
        return nullptr;
    return {start + handle.offset, [this, start](std::byte* /*address*/) noexcept {
                if (driver_.push_context(context_) != Result::success) return;
                driver_.close_handle(start);
                Context popped = nullptr;
                driver_.pop_context(&popped);
            }};
}

}  // namespace farside::accelerator::cuda
