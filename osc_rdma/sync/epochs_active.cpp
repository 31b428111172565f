// Fence, and post, start, complete and wait. A closing signal follows the arrival of its sender's
// results, which may lie in a window that the receiver reads next. It travels behind the sender's
// data, and the two share one confirmation.

#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

void Epochs::fence(Assertions assertions) {
    if (access_ > Access::fence || exposed_) [[unlikely]] {
        if (!peers_.tolerates(Slip::serious, "it comes inside another kind of epoch")) {
            if (access_ > Access::fence) refuse_in_access("MPI_Win_fence");
            require_no_exposure("MPI_Win_fence");
        }
        quiesce();
        return flusher_.raise_errors();
    }
    if (assertions.no_precede && !touched_.empty() &&
        !peers_.tolerates(Slip::harmless, "it has MPI_MODE_NOPRECEDE, but operations precede it")) {
        fail(Status::wrong_epoch,
             "MPI_Win_fence has MPI_MODE_NOPRECEDE, but operations precede it.");
    }

    latest_ = {Call::fence, assertions.site};
    quiesce();
    close_touched();
    set_access(assertions.no_succeed ? Access::none : Access::fence);
    flusher_.raise_errors();
}

void Epochs::post(std::span<const int> ranks, Assertions assertions) {
    require_no_exposure("MPI_Win_post");
    if (access_ == Access::fence) require_no_access("MPI_Win_post");
    for (const int rank : ranks) peers_.check(rank);
    dispatcher_.errors.check();

    exposure_group_.assign(ranks.begin(), ranks.end());
    exposed_ = true;
    if (!is_passive()) latest_ = {Call::post, assertions.site};
    completes_expected_ += ranks.size();
    if (access_ == Access::fence) set_access(Access::none);
    if (assertions.no_check) return;
    dispatcher_.run_or_fail_window([&] {
        const int own_index = peers_.own().local_index;
        for (const int rank : ranks) {
            WindowPeer& peer = peers_[rank];
            if (rank == peers_.self()) {
                peer.post_parity = !peer.post_parity;
            } else if (peer.control && ControlBlock::has_post_bit(own_index)) {
                peer.control->flip_post(own_index);
            } else {
                dispatcher_.with(rank).channel.tell({.subject = wire::Subject::post});
            }
        }
    });
}

void Epochs::start(std::span<const int> ranks, Assertions assertions) {
    require_no_access("MPI_Win_start");
    for (const int rank : ranks) peers_.check(rank);

    access_group_.clear();
    for (const int rank : ranks) access_group_.push_back(&peers_[rank]);
    for (WindowPeer* peer : access_group_) peer->in_access_group = true;
    unchecked_ = assertions.no_check;
    set_access(Access::start);
    latest_ = {Call::start, assertions.site};
    for (const WindowPeer* peer : access_group_) {
        if (peer->rank != peers_.self()) await_post(*peer);
    }
}

[[gnu::noinline]] void Epochs::await_post(const WindowPeer& peer) {
    if (!unchecked_)
        dispatcher_.wait_for(
            peer.rank, [&] { return has_posted(peer); }, Cause::post);
}

void Epochs::complete() {
    if (access_ != Access::start)
        fail(Status::wrong_epoch, "MPI_Win_complete needs MPI_Win_start first.");

    flusher_.complete_all(Completeness::before_signal);
    for (WindowPeer* peer : access_group_) {
        await_post(*peer);
        if (!unchecked_) peer->post_parity = !peer->post_parity;
        peer->in_access_group = false;
        signal(peer->rank, wire::complete);
    }
    flusher_.complete_all(Completeness::remote);
    close_touched();
    set_access(Access::none);
    flusher_.raise_errors();
}

bool Epochs::exposure_over() const noexcept {
    return own_control().completes.load(std::memory_order_acquire) >= completes_expected_;
}

void Epochs::watch_exposure_group() {
    for (const int rank : exposure_group_) dispatcher_.watch(rank);
}

void Epochs::wait() {
    if (!exposed_) fail(Status::wrong_epoch, "MPI_Win_wait needs MPI_Win_post first.");
    dispatcher_.wait_until([this] { return exposure_over(); }, [this] { watch_exposure_group(); },
                           Cause::complete);
    exposed_ = false;
}

bool Epochs::test() {
    if (!exposed_) fail(Status::wrong_epoch, "MPI_Win_test needs MPI_Win_post first.");
    dispatcher_.errors.check();
    exposed_ = !exposure_over();
    if (exposed_) watch_exposure_group();
    return !exposed_;
}

}  // namespace farside::osc
