#include "osc_rdma/flusher.hpp"

namespace farside::osc {

[[gnu::noinline]] void Flusher::list(Conversation& conversation) {
    listed_.push_back(&conversation);
    conversation.listed = true;
    window_.fast_path.nothing_indirect.store(false, std::memory_order_relaxed);
}

Flusher::Goal Flusher::start(Conversation& conversation, Completeness level) {
    Origin& origin = conversation.origin;
    return {&conversation,
            level == Completeness::remote ? origin.mark_remote_completion()
                                          : origin.mark_local_completion(),
            conversation.rdma.mark()};
}

void Flusher::await(const Goal& goal) {
    const Conversation& conversation = *goal.conversation;
    window_.wait_for(conversation.channel.peer(), [&] {
        return conversation.origin.reached(goal.messages) &&
               conversation.rdma.reached(goal.transfers);
    });
}

void Flusher::complete(Conversation& conversation, Completeness level) {
    await(start(conversation, level));
}

void Flusher::complete_all(Completeness level) {
    std::vector<Goal> goals = std::move(spare_goals_);
    goals.clear();
    for (Conversation* conversation : listed_) {
        // Another thread is waiting for that rank's lock, so no operation is behind it.
        if (window_.members[conversation->channel.peer()].hold == Hold::acquiring) continue;
        goals.push_back(start(*conversation, level));
    }
    for (const Goal& goal : goals) await(goal);
    spare_goals_ = std::move(goals);
}

void Flusher::raise_errors() {
    window_.check_health();
    for (Conversation* conversation : listed_) conversation->raise_error();
    std::erase_if(listed_, [](Conversation* conversation) {
        conversation->listed = conversation->origin.dirty() || conversation->rdma.busy();
        return !conversation->listed;
    });
    window_.fast_path.nothing_indirect.store(listed_.empty(), std::memory_order_release);
}

}  // namespace farside::osc
