#include "mca/completion/queue.hpp"

namespace farside::btl {

CompletionQueue::CompletionQueue(std::size_t capacity) : capacity_(capacity) {
    if (capacity == 0) fail(Status::bad_argument, "a completion queue needs room for an entry");
}

void CompletionQueue::push(const Entry& entry) {
    const std::lock_guard lock(mutex_);
    entries_.push_back(entry);
    size_ = entries_.size();
    filled_.notify_one();
}

std::optional<Entry> CompletionQueue::pop() {
    if (size_ == 0) return std::nullopt;
    const std::lock_guard lock(mutex_);
    return take_oldest();
}

std::optional<Entry> CompletionQueue::wait(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    filled_.wait_for(lock, timeout, [&] { return !entries_.empty(); });
    return take_oldest();
}

std::optional<Entry> CompletionQueue::take_oldest() {
    if (entries_.empty()) return std::nullopt;
    const Entry entry = entries_.front();
    entries_.pop_front();
    size_ = entries_.size();
    return entry;
}

}  // namespace farside::btl
