#include "osc_rdma/sync/flusher.hpp"

namespace farside::osc {

[[gnu::noinline]] void Flusher::list(PeerTraffic& traffic) {
    listed_.push_back(&traffic);
    traffic.listed = true;
    direct_.note_indirect(true);
}

Flusher::Goal Flusher::start(PeerTraffic& traffic, Completeness level) {
    traffic.completes_locally = level == Completeness::local;
    return {&traffic,
            level == Completeness::remote ? traffic.origin.mark_remote_completion()
                                          : traffic.origin.mark_local_completion(),
            traffic.rdma.mark()};
}

void Flusher::await(const Goal& goal, Completeness level) {
    PeerTraffic& traffic = *goal.traffic;
    dispatcher_.wait_for(traffic.channel.peer(), [&] {
        return traffic.origin.reached(goal.messages) &&
               (traffic.rdma.reached(goal.transfers) ||
                (level == Completeness::local && traffic.rdma.reached_locally(goal.transfers)));
    });
    traffic.note_synchronisation(goal.transfers);
}

[[gnu::noinline]] void Flusher::complete(PeerTraffic& traffic, Completeness level) {
    await(start(traffic, level), level);
}

[[gnu::noinline]] void Flusher::complete_listed(Completeness level) {
    std::vector<Goal> goals = std::move(spare_goals_);
    goals.clear();
    for (PeerTraffic* traffic : listed_) {
        if (!traffic->awaits_lock) goals.push_back(start(*traffic, level));
    }
    for (const Goal& goal : goals) await(goal, level);
    spare_goals_ = std::move(goals);
}

[[gnu::noinline]] void Flusher::unlist_idle() {
    std::erase_if(listed_, [](PeerTraffic* traffic) {
        traffic->listed = !traffic->is_idle();
        return !traffic->listed;
    });
    direct_.note_indirect(!listed_.empty());
}

}  // namespace farside::osc
