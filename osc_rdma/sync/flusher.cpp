#include "osc_rdma/sync/flusher.hpp"

namespace farside::osc {

[[gnu::noinline]] void Flusher::list(Conversation& conversation) {
    listed_.push_back(&conversation);
    conversation.listed = true;
    direct_.note_indirect(true);
}

Flusher::Goal Flusher::start(Conversation& conversation, Completeness level) {
    Origin& origin = conversation.origin;
    if (level == Completeness::local) conversation.completes_locally = true;
    return {&conversation,
            level == Completeness::remote ? origin.mark_remote_completion()
                                          : origin.mark_local_completion(),
            conversation.rdma.mark()};
}

void Flusher::await(const Goal& goal) {
    const Conversation& conversation = *goal.conversation;
    board_.wait_for(conversation.channel.peer(), [&] {
        return conversation.origin.reached(goal.messages) &&
               conversation.rdma.reached(goal.transfers);
    });
}

[[gnu::noinline]] void Flusher::complete(Conversation& conversation, Completeness level) {
    await(start(conversation, level));
}

[[gnu::noinline]] void Flusher::complete_listed(Completeness level) {
    std::vector<Goal> goals = std::move(spare_goals_);
    goals.clear();
    for (Conversation* conversation : listed_) {
        if (!conversation->awaits_lock) goals.push_back(start(*conversation, level));
    }
    for (const Goal& goal : goals) await(goal);
    spare_goals_ = std::move(goals);
}

[[gnu::noinline]] void Flusher::raise_listed_errors() {
    for (Conversation* conversation : listed_) conversation->raise_error();
    std::erase_if(listed_, [](Conversation* conversation) {
        conversation->listed = conversation->origin.dirty() || conversation->rdma.busy();
        return !conversation->listed;
    });
    direct_.note_indirect(!listed_.empty());
}

}  // namespace farside::osc
