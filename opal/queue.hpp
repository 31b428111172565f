#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace farside {

/// A first-in, first-out ring for one thread. Unlike std::deque it allocates nothing while empty
/// from the start, and nothing in a steady state.
template <class T>
class Queue {
public:
    [[nodiscard]] bool empty() const noexcept { return popped_ == pushed_; }
    [[nodiscard]] std::size_t size() const noexcept { return pushed_ - popped_; }
    /// Whether the next push() allocates.
    [[nodiscard]] bool full() const noexcept { return size() == mask_ + 1; }
    /// How many items there have ever been, and how many of those have left.
    [[nodiscard]] std::size_t pushed() const noexcept { return pushed_; }
    [[nodiscard]] std::size_t popped() const noexcept { return popped_; }

    [[nodiscard]] T& front() noexcept { return slots_[popped_ & mask_]; }
    /// Counting from the oldest.
    [[nodiscard]] T& operator[](std::size_t index) noexcept {
        return slots_[(popped_ + index) & mask_];
    }
    [[nodiscard]] T& back() noexcept { return slots_[(pushed_ - 1) & mask_]; }

    /// After this, the next push() can't fail.
    void reserve_one() {
        if (full()) [[unlikely]]
            grow();
    }

    void push(T item) {
        reserve_one();
        slots_[pushed_++ & mask_] = std::move(item);
    }

    T pop() noexcept { return std::move(slots_[popped_++ & mask_]); }

private:
    [[gnu::noinline]] void grow() {
        std::vector<T> larger(slots_.empty() ? 4 : 2 * slots_.size());
        const std::size_t mask = larger.size() - 1;
        for (std::size_t i = popped_; i != pushed_; ++i) {
            larger[i & mask] = std::move(slots_[i & mask_]);
        }
        slots_ = std::move(larger);
        mask_ = mask;
    }

    std::vector<T> slots_;
    std::size_t mask_ = ~std::size_t{0};  ///< the capacity, a power of two or 0, less one
    std::size_t pushed_ = 0;
    std::size_t popped_ = 0;
};

}  // namespace farside
