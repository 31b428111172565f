#pragma once

#include <utility>

namespace farside {

/// A queue for one thread that never allocates. An item stands in one queue at a time, by its
/// member `next`.
template <class Item>
class IntrusiveQueue {
public:
    void push(Item& item) noexcept {
        item.next = nullptr;
        (first_ ? last_->next : first_) = &item;
        last_ = &item;
    }

    /// The oldest item, or null.
    [[nodiscard]] Item* front() const noexcept { return first_; }
    Item* pop() noexcept { return first_ ? std::exchange(first_, first_->next) : nullptr; }
    [[nodiscard]] bool empty() const noexcept { return !first_; }

    /// Moves the items to a new queue, so that a loop over them ends though it pushes more here.
    [[nodiscard]] IntrusiveQueue take() noexcept { return std::exchange(*this, {}); }

private:
    Item* first_ = nullptr;
    Item* last_ = nullptr;
};

}  // namespace farside
