// A window's calls other than the operations.

#include "osc_rdma/window/window.hpp"

#include <algorithm>

namespace farside::osc {
namespace {

std::int64_t offset_of(const void* address) noexcept {
    return reinterpret_cast<std::intptr_t>(address);
}

Segment segment_of(const Site& site) noexcept {
    return {site.memory, site.size, site.displacement_unit};
}

}  // namespace

RdmaWindow::RdmaWindow(Engine& engine, const WindowConfig& config, int rank, int size)
    : engine_(engine),
      handle_(config.handle),
      members_(engine.host(), config, rank, size),
      direct_(members_.sites(), attachments_.views(), engine.tally(), best_reducers,
              config.flavor == Flavor::shared || engine.config().thread_multiple),
      witness_(config, members_, board_, epochs_) {}

bool RdmaWindow::test() {
    engine_.give_way();
    return board_.locked(Call::test, [&] { return epochs_.test(); });
}

[[gnu::flatten]] void RdmaWindow::lock(LockKind kind, int rank, Assertions assertions) {
    board_.locked(Call::lock, [&, site = call_site<Call::lock>()] {
        epochs_.lock(kind, rank, assertions, site);
    });
}

[[gnu::flatten]] void RdmaWindow::unlock(int rank) {
    board_.locked(Call::unlock, [&] { epochs_.unlock(rank); });
    give_way_sometimes();
}

[[gnu::flatten]] void RdmaWindow::lock_all(Assertions assertions) {
    board_.locked(Call::lock_all,
                  [&, site = call_site<Call::lock_all>()] { epochs_.lock_all(assertions, site); });
}

[[gnu::flatten]] void RdmaWindow::unlock_all() {
    board_.locked(Call::unlock_all, [&] { epochs_.unlock_all(); });
    give_way_sometimes();
}

void RdmaWindow::flush(Call call, std::optional<int> rank, Completeness level) {
    board_.locked(call, [&] { rank ? epochs_.flush(*rank, level) : epochs_.flush_all(level); });
    direct_.fence_stores();
    give_way_sometimes();
}

void RdmaWindow::sync() {
    engine_.progress();
    memory_fence(std::memory_order_seq_cst);
    give_way_sometimes();
}

void RdmaWindow::await_results(int rank) {
    board_.locked(call_of(Kind::get, nullptr), [&] {
        if (Conversation* conversation = board_.find(rank))
            epochs_.flusher().complete(*conversation, Completeness::local);
    });
}

void RdmaWindow::attach(void* base, std::size_t size) {
    if (!members_.dynamic())
        fail(Status::wrong_flavor, "only a dynamic window takes MPI_Win_attach.");
    Interval bounds{offset_of(base), 0};
    if (bounds.low < 0 || __builtin_add_overflow(bounds.low, size, &bounds.high)) {
        fail(Status::bad_attach, size, " bytes from that address are beyond the address space.");
    }
    const auto guard = engine_.lock();
    Regions& regions = memory_.regions();
    if (regions.overlap(bounds) &&
        !members_.tolerates(Slip::serious, "the memory overlaps some that is already attached"))
        fail(Status::bad_attach, "the memory overlaps some that is already attached.");
    for (const Interval& part : regions.add(bounds)) attachments_.publish(part);
}

void RdmaWindow::detach(const void* base) {
    if (!members_.dynamic())
        fail(Status::wrong_flavor, "only a dynamic window takes MPI_Win_detach.");
    const auto guard = board_.enter(Call::detach);
    const std::optional<Regions::Removal> removal = memory_.regions().remove(offset_of(base));
    if (!removal) {
        if (members_.tolerates(Slip::serious, "no attached memory starts at that address")) return;
        fail(Status::out_of_range, "no attached memory starts at that address.");
    }
    for (const Regions::Region& region : removal->regions) {
        attachments_.withdraw(region.bounds.low);
        for (const int rank : region.borrowers) board_.with(rank).leases.revoke(region.bounds.low);
    }
    for (const Interval& part : removal->kept) attachments_.publish(part);
    for (const Regions::Region& region : removal->regions) {
        for (const int rank : region.borrowers) {
            const Leases& leases = board_.with(rank).leases;
            board_.wait_for(rank, [&] { return leases.all_returned(); });
        }
    }
}

Segment RdmaWindow::local_segment() const {
    return members_.dynamic() ? Segment{nullptr, 0, 1} : segment_of(members_.site(members_.self()));
}

Segment RdmaWindow::shared_query(std::optional<int> rank) {
    if (members_.dynamic())
        fail(Status::wrong_flavor, "MPI_Win_shared_query has nothing to say of a dynamic window.");
    if (rank) members_.check(*rank);
    const auto sites = members_.sites();
    const auto found =
        rank ? sites.begin() + *rank
             : std::ranges::find_if(sites, [](const Site& site) { return site.size != 0; });
    const Site& site = found != sites.end() ? *found : sites.front();
    const auto owner = static_cast<int>(&site - sites.data());
    if (is_contiguous_ || owner == members_.self()) return segment_of(site);
    const auto guard = engine_.lock();
    std::byte* base = site.mapped ? memory_.map_for_program(owner, site.size) : nullptr;
    return {base, base ? site.size : 0, site.displacement_unit};
}

std::uint64_t RdmaWindow::notify_value(int index) {
    const SharedCount& counter = *notifications_.find(members_.self(), index);
    engine_.progress();
    give_way_sometimes();
    return counter.load(std::memory_order_acquire);
}

std::uint64_t RdmaWindow::reset_notify_value(int index) {
    SharedCount& counter = *notifications_.find(members_.self(), index);
    engine_.progress();
    give_way_sometimes();
    return counter.exchange(0);
}

void RdmaWindow::wait_notify(int index, std::uint64_t threshold) {
    const SharedCount& counter = *notifications_.find(members_.self(), index);
    const auto guard = board_.enter(Call::wait_notify);
    board_.wait_until([&] { return counter.load(std::memory_order_acquire) >= threshold; },
                      [&] { board_.watch_acquaintances(); }, Cause::notification);
}

}  // namespace farside::osc
