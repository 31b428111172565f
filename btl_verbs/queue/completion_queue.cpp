#include "btl_verbs/queue/completion_queue.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <utility>

namespace farside::btl::verbs {
namespace {

void finish(const ibv_wc& result) noexcept {
    reinterpret_cast<Work*>(result.wr_id)->finished(result);
}

}  // namespace

CompletionQueue::CompletionQueue(ibv_context& adapter, const ibv_device_attr& limits,
                                 std::size_t fixed_entries, std::size_t lendable)
    : channel_(own(ibv_create_comp_channel(&adapter), "create a completion channel")),
      lendable_(lendable),
      // One more, because a queue pair replaces a finished request without asking.
      entries_(fixed_entries + lendable + 1) {
    if (fcntl(channel_->fd, F_SETFL, O_NONBLOCK) != 0)
        fail_to("set up a completion channel", errno);
    if (std::cmp_greater(entries_, limits.max_cqe)) {
        fail(Status::bad_argument, "the adapter's completion queues hold ", limits.max_cqe,
             " entries, and ", entries_,
             " are needed. Lower btl_verbs_buffered_peers or btl_verbs_credits.");
    }
    queue_ = own(ibv_create_cq(&adapter, static_cast<int>(entries_), nullptr, channel_.get(), 0),
                 "create a completion queue");
}

bool CompletionQueue::fetch() noexcept {
    if (fetched_ == 0) {
        const int count = ibv_poll_cq(get(), static_cast<int>(batch_.size()), batch_.data());
        fetched_ = std::max(count, 0);
    }
    return fetched_ > 0;
}

unsigned CompletionQueue::dispatch() noexcept {
    fetch();
    position_ += fetched_ < batch_.size() ? entries_ : fetched_;
    for (const ibv_wc& result : std::span(batch_).first(fetched_)) finish(result);
    return std::exchange(fetched_, 0);
}

void CompletionQueue::dispatch_only(std::uint32_t queue_number) noexcept {
    for (; fetch(); fetched_ = 0) {
        for (const ibv_wc& result : std::span(batch_).first(fetched_)) {
            if (result.qp_num == queue_number) finish(result);
        }
    }
}

Sleep CompletionQueue::arm() noexcept {
    ibv_cq* signalled = nullptr;
    void* unused = nullptr;
    while (ibv_get_cq_event(channel_.get(), &signalled, &unused) == 0) {
        ibv_ack_cq_events(signalled, 1);
    }
    const bool armed = ibv_req_notify_cq(get(), 0) == 0;
    // Entries that were there already raise no signal.
    if (fetch()) return Sleep::not_now;
    return armed ? Sleep::until_woken : Sleep::briefly;
}

}  // namespace farside::btl::verbs
