#include "btl_verbs/queue/queue_pair_pool.hpp"

#include <algorithm>
#include <bit>

#include "opal/log.hpp"

namespace farside::btl::verbs {
namespace {

constexpr std::array<std::uint32_t, queue_pairs> queue_depths{64, 32, 16, 128};
/// Other processes may have given some back by then.
constexpr std::chrono::seconds pause_after_refusal{1};

}  // namespace

QueuePairPool::QueuePairPool(const Device& device, ibv_pd& domain, CompletionQueue& completions,
                             Batch& batch, std::span<ReceiveQueue, size_classes> receives)
    : device_(device),
      domain_(domain),
      completions_(completions),
      batch_(batch),
      receives_(receives),
      max_inline_(device.settings().max_inline) {
    // No query tells how much an adapter can inline.
    while (all_.empty()) {
        try {
            create(rdma_queue);
        } catch (const Error&) {
            if (max_inline_ == 0) throw;
            max_inline_ /= 2;
        }
    }
}

void QueuePairPool::create(std::size_t index) {
    const bool inlines = index == small_class || index == rdma_queue;
    const QueuePair::Shape shape{queue_depths[index], inlines ? max_inline_ : 0,
                                 &receives_[std::min(index, size_classes - 1)].get()};
    free_[index].reserve(std::bit_ceil(all_.size() + 1));
    all_.push_back(std::make_unique<QueuePair>(device_, domain_, completions_, batch_, shape));
    free_[index].push_back(all_.back().get());
    ++usable_;
}

bool QueuePairPool::can_take(std::size_t index) noexcept {
    if (!free_[index].empty()) return true;
    if (usable_ >= device_.max_queue_pairs() || Clock::now() < next_creation_) return false;
    try {
        create(index);
        return true;
    } catch (const std::exception& error) {
        if (next_creation_ == Clock::time_point()) {
            attempt([&] {
                explain(Topic::btl, "verbs: ", device_.name, " makes do with ", usable_,
                        " queue pairs: ", error.what());
            });
        }
        next_creation_ = Clock::now() + pause_after_refusal;
        return false;
    }
}

QueuePairPool::Lease QueuePairPool::take(std::size_t index) noexcept {
    Lease pair(free_[index].back(), {this, index});
    free_[index].pop_back();
    return pair;
}

void QueuePairPool::give_back(std::size_t index, QueuePair& pair) noexcept {
    if (pair.is_reusable()) {
        free_[index].push_back(&pair);
    } else {
        --usable_;
    }
}

}  // namespace farside::btl::verbs
