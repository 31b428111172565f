#include "osc_rdma/peer/peer_table.hpp"

#include "osc_rdma/peer/peer_traffic.hpp"

namespace farside::osc {

WindowPeer::WindowPeer(int rank) noexcept : rank(rank) {}
WindowPeer::~WindowPeer() = default;

PeerTable::PeerTable(Host& host, const WindowConfig& config, int self, int size)
    : host_(host),
      handle_(config.handle),
      flavor_(config.flavor),
      self_(self),
      size_(size),
      by_rank_(size) {
    for (auto& slot : by_rank_) slot.store(&blank_, std::memory_order_relaxed);
}

void PeerTable::set_extents(std::vector<std::uint64_t> sizes, std::vector<std::uint32_t> units) {
    const auto agree = [](const auto& all) {
        return std::ranges::adjacent_find(all, std::not_equal_to()) == all.end();
    };
    agree(sizes) ? void(blank_.size = sizes.front()) : void(sizes_ = std::move(sizes));
    agree(units) ? void(blank_.displacement_unit = units.front()) : void(units_ = std::move(units));
    if (!units_.empty() && sizes_.empty()) sizes_.assign(size_, std::exchange(blank_.size, 0));
}

[[gnu::noinline]] WindowPeer& PeerTable::add(int rank) {
    WindowPeer& peer = records_.emplace_front(rank);
    peer.size = size_at(rank);
    peer.displacement_unit = unit_at(rank);
    peer.lock_count = AccumulateLocks::count_for(peer.size);
    by_rank_[rank].store(&peer, std::memory_order_release);
    return peer;
}

}  // namespace farside::osc
