#include "mca/completion/counter.hpp"

namespace farside::btl {

void Counter::count(bool succeeded) noexcept {
    ++(succeeded ? successes_ : errors_);
    // Sequentially consistent: either this sees the sleeper, or the sleeper sees the count.
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
}

Awaited Counter::check(std::uint64_t threshold, std::uint64_t known_errors) const noexcept {
    if (successes_ >= threshold) return Awaited::reached;
    return errors_ > known_errors ? Awaited::error : Awaited::timed_out;
}

Awaited Counter::wait(std::uint64_t threshold, std::chrono::milliseconds timeout,
                      std::uint64_t known_errors) const {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait_for(lock, timeout,
                      [&] { return check(threshold, known_errors) != Awaited::timed_out; });
    --sleepers_;
    return check(threshold, known_errors);
}

}  // namespace farside::btl
