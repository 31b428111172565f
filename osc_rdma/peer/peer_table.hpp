#pragma once

#include <forward_list>
#include <vector>

#include "mca/inspection.hpp"
#include "osc_rdma/route/process_table.hpp"
#include "osc_rdma/sync/control_block.hpp"

namespace farside::osc {

class PeerTraffic;

/// How this rank stands with a lock.
enum class Hold : std::uint8_t { none, acquiring, unchecked, locked };

/// All that a window knows of one rank. What changes needs the engine's lock, unless it is atomic.
struct WindowPeer final : TargetSegment {
    static constexpr int unknown = -1;

    explicit WindowPeer(int rank) noexcept;
    ~WindowPeer();

    [[nodiscard]] bool is_open() const noexcept {
        return reach.load(std::memory_order_relaxed) != Reach::closed;
    }
    void open() noexcept {
        reach.store(mapped ? Reach::direct : Reach::indirect, std::memory_order_release);
    }
    /// For a dynamic window. A closed rank stays so.
    void set_reach(Reach way) noexcept {
        if (is_open()) reach.store(way, std::memory_order_release);
    }
    void close() noexcept { reach.store(Reach::closed, std::memory_order_relaxed); }

    const int rank;
    int local_index = unknown;        ///< among the window's ranks on this node, if it is one
    ControlBlock* control = nullptr;  ///< null unless it can be mapped

    Hold hold = Hold::none;
    bool in_access_group = false;
    bool post_parity = false;  ///< differs from its bit in this rank's control block once it posts
    WindowLock::Grant grant{};
    CallSite locked_at = CallSite::unknown;

    std::atomic<int> counter_count{unknown};  ///< of notified access

    std::unique_ptr<PeerTraffic> traffic;  ///< null until something passes over a transport
    PeerTraffic* appendable = nullptr;     ///< the same, while operations needn't wait for others
};

/// A window's ranks. One of this node has its record from the start, and any other from its first
/// use; until then it costs a pointer. Only making and walking records needs the engine's lock.
class PeerTable : NonMovable {
public:
    PeerTable(Host& host, const WindowConfig& config, int self, int size);

    [[nodiscard]] Flavor flavor() const noexcept { return flavor_; }
    [[nodiscard]] bool dynamic() const noexcept { return flavor_ == Flavor::dynamic; }
    [[nodiscard]] int self() const noexcept { return self_; }
    [[nodiscard]] int size() const noexcept { return size_; }
    /// Refuses a rank that the window doesn't have.
    void check(int rank) const {
        if (static_cast<unsigned>(rank) >= static_cast<unsigned>(size_)) [[unlikely]]
            fail(Status::bad_rank, "the window has no rank ", rank, ".");
    }
    /// As the host's.
    [[nodiscard]] bool tolerates(Slip slip, const char* what) const {
        return host_.tolerates(handle_, slip, what);
    }

    [[nodiscard]] std::uint64_t size_at(int rank) const noexcept {
        return sizes_.empty() ? blank_.size : sizes_[rank];
    }
    [[nodiscard]] std::uint32_t unit_at(int rank) const noexcept {
        return units_.empty() ? blank_.displacement_unit : units_[rank];
    }
    [[nodiscard]] const ProcessGroup& group() const noexcept { return group_; }
    /// Whether even this node's ranks are reached through the NIC.
    [[nodiscard]] bool uses_only_network() const noexcept { return uses_only_network_; }

    /// The rank's record, or a blank one.
    [[nodiscard]] const WindowPeer& peek(int rank) const noexcept { return *slot(rank); }
    /// Makes the record if there is none.
    WindowPeer& operator[](int rank) { return slot(rank) != &blank_ ? *slot(rank) : add(rank); }
    [[nodiscard]] WindowPeer& own() const noexcept { return *slot(self_); }
    std::forward_list<WindowPeer>& records() noexcept { return records_; }
    /// Those whose control blocks can be mapped, this rank included, in order.
    [[nodiscard]] std::span<WindowPeer* const> neighbours() const noexcept { return neighbours_; }
    [[nodiscard]] std::span<const std::atomic<TargetSegment*>> segments() const noexcept {
        return by_rank_;
    }

private:
    friend class WindowBuilder;

    [[nodiscard]] WindowPeer* slot(int rank) const noexcept {
        return static_cast<WindowPeer*>(by_rank_[rank].load(std::memory_order_acquire));
    }
    WindowPeer& add(int rank);
    void set_extents(std::vector<std::uint64_t> sizes, std::vector<std::uint32_t> units);

    Host& host_;
    void* handle_;
    Flavor flavor_;
    bool uses_only_network_ = false;
    int self_;
    int size_;
    WindowPeer blank_{no_rank};  ///< has the size and the unit on which all ranks agree
    std::vector<std::atomic<TargetSegment*>> by_rank_;
    std::vector<std::uint64_t> sizes_;  ///< empty unless they differ
    std::vector<std::uint32_t> units_;  ///< likewise
    std::forward_list<WindowPeer> records_;
    std::vector<WindowPeer*> neighbours_;
    ProcessGroup group_;
};

}  // namespace farside::osc
