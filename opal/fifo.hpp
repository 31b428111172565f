#pragma once

#include <atomic>

namespace farside {

/// The link that lets an item stand in one Fifo at a time.
class FifoItem {
    template <class>
    friend class Fifo;
    FifoItem* next_in_fifo_ = nullptr;
};

/// An unbounded, intrusive, lock-free queue for any number of producers and one consumer at a time.
/// Producers push on a stack; the consumer takes the whole stack and reverses it, so there is no
/// ABA problem and a stalled producer delays nobody.
template <class Item>
class Fifo {
public:
    void push(Item& item) noexcept {
        FifoItem* link = &item;
        link->next_in_fifo_ = newest_.load(std::memory_order_relaxed);
        while (!newest_.compare_exchange_weak(link->next_in_fifo_, link, std::memory_order_release,
                                              std::memory_order_relaxed)) {
        }
    }

    /// The oldest item, or null. For the consumer.
    [[nodiscard]] Item* pop() noexcept {
        if (empty()) return nullptr;
        if (!oldest_) take_pushed();
        FifoItem* link = oldest_;
        oldest_ = link->next_in_fifo_;
        return static_cast<Item*>(link);
    }

    /// For the consumer.
    [[nodiscard]] bool empty() const noexcept {
        return !oldest_ && !newest_.load(std::memory_order_relaxed);
    }

private:
    void take_pushed() noexcept {
        FifoItem* link = newest_.exchange(nullptr, std::memory_order_acquire);
        do {
            FifoItem* older = link->next_in_fifo_;
            link->next_in_fifo_ = oldest_;
            oldest_ = link;
            link = older;
        } while (link);
    }

    std::atomic<FifoItem*> newest_{nullptr};
    FifoItem* oldest_ = nullptr;
};

}  // namespace farside
