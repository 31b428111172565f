// Fence, and post, start, complete and wait. A closing signal follows the arrival of its sender's
// results, which may lie in a window that the receiver reads next. It travels behind the sender's
// data, and the two share one confirmation.

#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

void Epochs::fence(Assertions assertions, CallSite site) {
    if (access_ > Access::fence || exposed_) [[unlikely]] {
        if (!members_.tolerates(Slip::serious, "it comes inside another kind of epoch")) {
            if (access_ > Access::fence) refuse_in_access("MPI_Win_fence");
            require_no_exposure("MPI_Win_fence");
        }
        quiesce();
        return flusher_.raise_errors();
    }
    if (assertions.no_precede && !touched_.empty() &&
        !members_.tolerates(Slip::harmless,
                            "it has MPI_MODE_NOPRECEDE, but operations precede it")) {
        fail(Status::wrong_epoch,
             "MPI_Win_fence has MPI_MODE_NOPRECEDE, but operations precede it.");
    }

    latest_ = {site, Call::fence};
    if (members_.size() > 2) {
        quiesce();
    } else {
        flusher_.complete_all(Completeness::local);
        barrier();
        flusher_.complete_all(Completeness::remote);
    }
    close_touched();
    set_access(assertions.no_succeed ? Access::none : Access::fence);
    flusher_.raise_errors();
}

void Epochs::post(std::span<const int> ranks, Assertions assertions, CallSite site) {
    require_no_exposure("MPI_Win_post");
    if (access_ == Access::fence) require_no_access("MPI_Win_post");
    for (const int rank : ranks) members_.check(rank);
    board_.check_health();

    exposure_group_.assign(ranks.begin(), ranks.end());
    exposed_ = true;
    if (!passive()) latest_ = {site, Call::post};
    completes_expected_ += ranks.size();
    if (access_ == Access::fence) set_access(Access::none);
    if (assertions.no_check) return;
    board_.run_or_break_down([&] {
        for (const int rank : ranks) {
            ControlBlock* control = members_.control(rank);
            control ? control->flip_post(members_.self())
                    : board_.with(rank).channel.tell({.subject = wire::Subject::post});
        }
    });
}

void Epochs::start(std::span<const int> ranks, Assertions assertions, CallSite site) {
    require_no_access("MPI_Win_start");
    for (const int rank : ranks) members_.check(rank);

    access_group_.assign(ranks.begin(), ranks.end());
    for (const int rank : ranks) standings_[rank].in_access_group = true;
    unchecked_ = assertions.no_check;
    set_access(Access::start);
    latest_ = {site, Call::start};
    for (const int rank : ranks) {
        if (rank != members_.self()) await_post(rank);
    }
}

[[gnu::noinline]] void Epochs::await_post(int rank) {
    if (unchecked_) return;
    ControlBlock& control = own_control();
    const bool before = standings_[rank].post_parity;
    board_.wait_for(
        rank, [&] { return control.post_parity(rank) != before; }, Cause::post);
}

void Epochs::complete() {
    if (access_ != Access::start)
        fail(Status::wrong_epoch, "MPI_Win_complete needs MPI_Win_start first.");

    flusher_.complete_all(Completeness::local);
    for (const int rank : access_group_) {
        await_post(rank);
        signal(rank, wire::complete);
        Standing& standing = standings_[rank];
        if (!unchecked_) standing.post_parity = !standing.post_parity;
        standing.in_access_group = false;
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
    for (const int rank : exposure_group_) board_.watch(rank);
}

void Epochs::wait() {
    if (!exposed_) fail(Status::wrong_epoch, "MPI_Win_wait needs MPI_Win_post first.");
    board_.wait_until([this] { return exposure_over(); }, [this] { watch_exposure_group(); },
                      Cause::complete);
    exposed_ = false;
}

bool Epochs::test() {
    if (!exposed_) fail(Status::wrong_epoch, "MPI_Win_test needs MPI_Win_post first.");
    board_.check_health();
    exposed_ = !exposure_over();
    if (exposed_) watch_exposure_group();
    return !exposed_;
}

}  // namespace farside::osc
