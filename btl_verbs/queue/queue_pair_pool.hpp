#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "btl_verbs/queue/queue_pair.hpp"
#include "btl_verbs/queue/receive_queue.hpp"

namespace farside::btl::verbs {

/// A context's reliable queue pairs. They are created as needed, up to the device's limit or until
/// the adapter refuses, and then reused: one that was destroyed might go to another process.
/// `index` is a pair's place in a connection.
class QueuePairPool : NonMovable {
public:
    struct GiveBack {
        QueuePairPool* pool = nullptr;
        std::size_t index = 0;
        void operator()(QueuePair* pair) const noexcept { pool->give_back(index, *pair); }
    };
    using Lease = std::unique_ptr<QueuePair, GiveBack>;

    /// Creates the first, so that a context that opens can always connect. Throws if it can't.
    QueuePairPool(const Device& device, ibv_pd& domain, CompletionQueue& completions, Batch& batch,
                  std::span<ReceiveQueue, size_classes> receives);

    /// Whether one is free, or has now been created.
    [[nodiscard]] bool can_take(std::size_t index) noexcept;
    /// Needs can_take().
    [[nodiscard]] Lease take(std::size_t index) noexcept;

private:
    using Clock = std::chrono::steady_clock;

    void create(std::size_t index);
    void give_back(std::size_t index, QueuePair& pair) noexcept;

    const Device& device_;
    ibv_pd& domain_;
    CompletionQueue& completions_;
    Batch& batch_;
    std::span<ReceiveQueue, size_classes> receives_;
    std::uint32_t max_inline_;
    std::size_t usable_ = 0;
    Clock::time_point next_creation_;
    std::vector<std::unique_ptr<QueuePair>> all_;
    std::array<std::vector<QueuePair*>, queue_pairs> free_;  ///< each has room for all
};

}  // namespace farside::btl::verbs
