// A window's calls other than the operations.

#include "osc_rdma/window/window.hpp"

#include <algorithm>

#include "mca/accelerator/drivers.hpp"

namespace farside::osc {
namespace {

std::int64_t offset_of(const void* address) noexcept {
    return reinterpret_cast<std::intptr_t>(address);
}

}  // namespace

RdmaWindow::RdmaWindow(Engine& engine, const WindowConfig& config, int rank, int size)
    : engine_(engine),
      handle_(config.handle),
      peers_(engine.host(), config, rank, size),
      direct_(peers_.segments(), engine.counters(), best_reducers,
              config.flavor == Flavor::shared || engine.config().thread_multiple),
      inspector_(config, dispatcher_, epochs_) {
    if (!config.host_buffers) watch_registration_.emplace(direct_.driver_watch());
}

bool RdmaWindow::test() {
    inspector_.on_poll(Call::test, no_rank);
    engine_.give_way();
    return dispatcher_.locked(Call::test, [&] { return epochs_.test(); });
}

[[gnu::flatten]] void RdmaWindow::lock(LockKind kind, int rank, Assertions assertions) {
    dispatcher_.locked(Call::lock, [&] { epochs_.lock(kind, rank, assertions); });
}

[[gnu::flatten]] void RdmaWindow::unlock(int rank) {
    dispatcher_.locked(Call::unlock, [&] { epochs_.unlock(rank); });
    give_way_sometimes(Call::unlock, rank);
}

[[gnu::flatten]] void RdmaWindow::lock_all(Assertions assertions) {
    dispatcher_.locked(Call::lock_all, [&] { epochs_.lock_all(assertions); });
}

[[gnu::flatten]] void RdmaWindow::unlock_all() {
    dispatcher_.locked(Call::unlock_all, [&] { epochs_.unlock_all(); });
    give_way_sometimes(Call::unlock_all);
}

void RdmaWindow::flush(Call call, std::optional<int> rank, Completeness level) {
    dispatcher_.locked(call,
                       [&] { rank ? epochs_.flush(*rank, level) : epochs_.flush_all(level); });
    direct_.fence_stores();
    give_way_sometimes(call, rank.value_or(no_rank));
}

void RdmaWindow::sync() {
    engine_.progress();
    memory_fence(std::memory_order_seq_cst);
    give_way_sometimes(Call::sync);
}

void RdmaWindow::await_results(int rank) {
    dispatcher_.locked(call_of(Kind::get, nullptr), [&] {
        if (PeerTraffic* traffic = dispatcher_.find(rank))
            epochs_.flusher().complete(*traffic, Completeness::local);
    });
}

void RdmaWindow::attach(void* base, std::size_t size) {
    if (!peers_.dynamic())
        fail(Status::wrong_flavor, "only a dynamic window takes MPI_Win_attach.");
    Interval bounds{offset_of(base), 0};
    if (bounds.low < 0 || __builtin_add_overflow(bounds.low, size, &bounds.high)) {
        fail(Status::bad_attach, size, " bytes from that address are beyond the address space.");
    }
    const accelerator::Location location = accelerator::locate(base, size, "the memory");
    const auto guard = engine_.lock();
    if (location.device) engine_.staging().prepare(*location.device);
    Regions& regions = memory_.regions();
    if (regions.overlap(bounds) &&
        !peers_.tolerates(Slip::serious, "the memory overlaps some that is already attached"))
        fail(Status::bad_attach, "the memory overlaps some that is already attached.");
    for (const Interval& part : regions.add(bounds)) {
        memory_.place(part.low, location);
        attachments_.publish(part);
    }
}

void RdmaWindow::detach(const void* base) {
    if (!peers_.dynamic())
        fail(Status::wrong_flavor, "only a dynamic window takes MPI_Win_detach.");
    const auto guard = dispatcher_.enter(Call::detach);
    const std::optional<Regions::Removal> removal =
        memory_.regions().remove(offset_of(base), call_site());
    if (!removal) {
        if (peers_.tolerates(Slip::serious, "no attached memory starts at that address")) return;
        fail(Status::out_of_range, "no attached memory starts at that address.");
    }
    for (const Regions::Region& region : removal->regions) {
        attachments_.withdraw(region.bounds.low);
        for (const int rank : region.key_holders)
            dispatcher_.with(rank).keys.revoke(region.bounds.low);
    }
    for (const Interval& part : removal->kept) {
        memory_.place(part.low, removal->regions.front().location);  // they overlapped
        attachments_.publish(part);
    }
    if (memory_.has_device_memory()) engine_.staging().finish();
    for (const Regions::Region& region : removal->regions) {
        for (const int rank : region.key_holders) {
            const RemoteKeyCache& keys = dispatcher_.with(rank).keys;
            dispatcher_.wait_for(rank, [&] { return keys.all_dropped(); });
        }
    }
}

void RdmaWindow::close() {
    dispatcher_.locked(Call::free, [&] {
        // Before the barrier, after which the owners may free that memory.
        for (WindowPeer& peer : peers_.records()) {
            if (peer.traffic) peer.traffic->keys.unmap_all();
        }
        epochs_.close();
    });
}

Segment RdmaWindow::local_segment() const {
    const WindowPeer& own = peers_.own();
    return {own.memory, peers_.dynamic() ? 0 : own.size, own.displacement_unit};
}

Segment RdmaWindow::shared_query(std::optional<int> rank) {
    if (peers_.dynamic())
        fail(Status::wrong_flavor, "MPI_Win_shared_query has nothing to say of a dynamic window.");
    if (rank) peers_.check(*rank);
    int owner = rank.value_or(0);
    while (!rank && owner < peers_.size() && peers_.size_at(owner) == 0) ++owner;
    if (owner == peers_.size()) owner = 0;
    const WindowPeer& peer = peers_.peek(owner);
    if (is_contiguous_ || owner == peers_.self())
        return {peer.memory, peer.size, peer.displacement_unit};
    const auto guard = engine_.lock();
    std::byte* base = peer.mapped ? memory_.map_for_program(owner, peer.size) : nullptr;
    return {base, base ? peer.size : 0, peers_.unit_at(owner)};
}

std::uint64_t RdmaWindow::notify_value(int index) {
    const SharedCount& counter = *notifications_.find(peers_.self(), index);
    engine_.progress();
    give_way_sometimes(Call::get_notify_value);
    return counter.load(std::memory_order_acquire);
}

std::uint64_t RdmaWindow::reset_notify_value(int index) {
    SharedCount& counter = *notifications_.find(peers_.self(), index);
    engine_.progress();
    give_way_sometimes(Call::reset_notify_value);
    return counter.exchange(0);
}

void RdmaWindow::wait_notify(int index, std::uint64_t threshold) {
    const SharedCount& counter = *notifications_.find(peers_.self(), index);
    const auto guard = dispatcher_.enter(Call::wait_notify);
    dispatcher_.wait_until([&] { return counter.load(std::memory_order_acquire) >= threshold; },
                           [&] { dispatcher_.watch_known_peers(); }, Cause::notification);
}

}  // namespace farside::osc
