// A window's calls other than the operations.

#include "osc_rdma/window.hpp"

#include <algorithm>

#include "osc_rdma/lock_path.hpp"

namespace farside::osc {
namespace {

std::int64_t offset_of(const void* address) noexcept {
    return reinterpret_cast<std::intptr_t>(address);
}

Segment segment_of(const Member& member) noexcept {
    return {member.memory, member.size, member.displacement_unit};
}

}  // namespace

RdmaWindow::RdmaWindow(Engine& engine, const WindowConfig& config, int rank, int size)
    : engine_(engine), state_(engine, config, rank, size) {}

void RdmaWindow::fence(Assertions assertions) {
    state_.locked([&] { epochs_.fence(assertions); });
}

void RdmaWindow::post(std::span<const int> ranks, Assertions assertions) {
    const auto guard = engine_.lock();
    epochs_.post(ranks, assertions);
}

void RdmaWindow::start(std::span<const int> ranks, Assertions assertions) {
    const auto guard = engine_.lock();
    epochs_.start(ranks, assertions);
}

void RdmaWindow::complete() {
    state_.locked([&] { epochs_.complete(); });
}

void RdmaWindow::wait() {
    const auto guard = engine_.lock();
    epochs_.wait();
}

bool RdmaWindow::test() {
    engine_.give_way();
    const auto guard = engine_.lock();
    return epochs_.test();
}

void RdmaWindow::lock(LockKind kind, int rank, Assertions assertions) {
    if (!assertions.no_check && LockPath(fast_path()).try_lock(kind, rank)) return;
    const auto guard = engine_.lock();
    epochs_.lock(kind, rank, assertions);
}

void RdmaWindow::unlock(int rank) {
    if (LockPath(fast_path()).try_unlock(rank)) return;
    state_.locked([&] { epochs_.unlock(rank); });
    give_way_sometimes();
}

void RdmaWindow::lock_all(Assertions assertions) {
    const auto guard = engine_.lock();
    epochs_.lock_all(assertions);
}

void RdmaWindow::unlock_all() {
    state_.locked([&] { epochs_.unlock_all(); });
    give_way_sometimes();
}

void RdmaWindow::flush(int rank) {
    if (!fast_path().try_flush(rank)) flush_generally(rank, Completeness::remote);
}

void RdmaWindow::flush_all() {
    if (!fast_path().try_flush_all()) flush_generally({}, Completeness::remote);
}

void RdmaWindow::flush_local(int rank) {
    if (!fast_path().try_flush(rank)) flush_generally(rank, Completeness::local);
}

void RdmaWindow::flush_local_all() {
    if (!fast_path().try_flush_all()) flush_generally({}, Completeness::local);
}

void RdmaWindow::flush_generally(std::optional<int> rank, Completeness level) {
    state_.locked([&] { rank ? epochs_.flush(*rank, level) : epochs_.flush_all(level); });
    fast_path().fence_stores();
    give_way_sometimes();
}

void RdmaWindow::sync() {
    engine_.progress();
    memory_fence(std::memory_order_seq_cst);
    give_way_sometimes();
}

void RdmaWindow::await_results(int rank) {
    state_.locked([&] {
        if (Conversation* conversation = state_.member(rank).conversation)
            epochs_.flusher().complete(*conversation, Completeness::local);
    });
}

void RdmaWindow::attach(void* base, std::size_t size) {
    if (!state_.dynamic())
        state_.refuse(Status::wrong_flavor, "only a dynamic window takes MPI_Win_attach.");
    Interval bounds{offset_of(base), 0};
    if (bounds.low < 0 || __builtin_add_overflow(bounds.low, size, &bounds.high)) {
        state_.refuse(Status::bad_attach, size,
                      " bytes from that address are beyond the address space.");
    }
    const auto guard = engine_.lock();
    if (!state_.regions.add(bounds))
        state_.refuse(Status::bad_attach, "the memory overlaps some that is already attached.");
}

void RdmaWindow::detach(const void* base) {
    if (!state_.dynamic())
        state_.refuse(Status::wrong_flavor, "only a dynamic window takes MPI_Win_detach.");
    const auto guard = engine_.lock();
    const std::optional<Regions::Region> region = state_.regions.remove(offset_of(base));
    if (!region) state_.refuse(Status::out_of_range, "no attached memory starts at that address.");
    for (const int rank : region->borrowers)
        state_.conversation(rank).leases.revoke(region->bounds.low);
    for (const int rank : region->borrowers) {
        const Leases& leases = state_.conversation(rank).leases;
        state_.wait_for(rank, [&] { return leases.all_returned(); });
    }
}

Segment RdmaWindow::local_segment() const {
    return state_.dynamic() ? Segment{nullptr, 0, 1} : segment_of(state_.members[state_.rank]);
}

Segment RdmaWindow::shared_query(std::optional<int> rank) {
    if (state_.config.flavor != Flavor::shared) {
        state_.refuse(Status::wrong_flavor,
                      "MPI_Win_shared_query needs a window from MPI_Win_allocate_shared.");
    }
    if (rank) return segment_of(state_.member(*rank));
    const auto& members = state_.members;
    const auto first = std::find_if(members.begin(), members.end(),
                                    [](const Member& member) { return member.size != 0; });
    return segment_of(first != members.end() ? *first : members.front());
}

void RdmaWindow::set_notify_count(int count) { notifications_.set_count(count, epochs_); }

int RdmaWindow::notify_count(int rank) { return notifications_.count_at(rank); }

std::uint64_t RdmaWindow::notify_value(int index) {
    const Counter& counter = *notifications_.find(state_.rank, index);
    engine_.progress();
    give_way_sometimes();
    return counter.load(std::memory_order_acquire);
}

std::uint64_t RdmaWindow::reset_notify_value(int index) {
    Counter& counter = *notifications_.find(state_.rank, index);
    engine_.progress();
    give_way_sometimes();
    return counter.exchange(0);
}

void RdmaWindow::wait_notify(int index, std::uint64_t threshold) {
    const Counter& counter = *notifications_.find(state_.rank, index);
    const auto guard = engine_.lock();
    state_.wait_until([&] { return counter.load(std::memory_order_acquire) >= threshold; },
                      [&] { state_.watch_acquaintances(); });
}

void RdmaWindow::close() {
    state_.locked([&] { epochs_.close(); });
}

}  // namespace farside::osc
