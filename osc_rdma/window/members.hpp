#pragma once

#include <vector>

#include "osc_rdma/router.hpp"
#include "osc_rdma/sync/control_block.hpp"

namespace farside::osc {

/// A window's ranks: where each one's memory is, and the way to it. Fixed once the window is made,
/// so reading needs no lock.
class Members {
public:
    struct Address {
        Link* link = nullptr;      ///< null for this rank itself, unless the NIC does atomics
        std::uint32_t window = 0;  ///< the rank's own name for the window
    };

    Members(Host& host, const WindowConfig& config, int self, int size)
        : host_(host),
          handle_(config.handle),
          flavor_(config.flavor),
          self_(self),
          sites_(size),
          addresses_(size) {}

    [[nodiscard]] Flavor flavor() const noexcept { return flavor_; }
    [[nodiscard]] bool dynamic() const noexcept { return flavor_ == Flavor::dynamic; }
    [[nodiscard]] int self() const noexcept { return self_; }
    [[nodiscard]] int size() const noexcept { return static_cast<int>(sites_.size()); }
    /// Refuses a rank that the window doesn't have.
    void check(int rank) const {
        if (static_cast<std::size_t>(rank) >= sites_.size()) [[unlikely]]
            fail(Status::bad_rank, "the window has no rank ", rank, ".");
    }

    /// As the host's.
    [[nodiscard]] bool tolerates(Slip slip, const char* what) const {
        return host_.tolerates(handle_, slip, what);
    }

    [[nodiscard]] std::span<const Site> sites() const noexcept { return sites_; }
    [[nodiscard]] const Site& site(int rank) const noexcept { return sites_[rank]; }
    [[nodiscard]] const Address& address(int rank) const noexcept { return addresses_[rank]; }
    /// Null unless it can be mapped.
    [[nodiscard]] ControlBlock* control(int rank) const noexcept {
        const Site& site = sites_[rank];
        return site.first_lock ? &ControlBlock::behind(site.first_lock, site.lock_count) : nullptr;
    }

    // For Epochs, with the engine's lock.
    [[nodiscard]] bool is_open(int rank) const noexcept {
        return sites_[rank].reach.load(std::memory_order_relaxed) != Reach::closed;
    }
    void open(int rank) noexcept {
        sites_[rank].reach.store(sites_[rank].mapped ? Reach::direct : Reach::indirect,
                                 std::memory_order_release);
    }
    /// For a dynamic window. A closed rank stays so.
    void set_reach(int rank, Reach reach) noexcept {
        if (is_open(rank)) sites_[rank].reach.store(reach, std::memory_order_release);
    }
    void close(int rank) noexcept {
        sites_[rank].reach.store(Reach::closed, std::memory_order_relaxed);
    }

private:
    friend class WindowBuilder;

    Host& host_;
    void* handle_;
    Flavor flavor_;
    int self_;
    std::vector<Site> sites_;
    std::vector<Address> addresses_;
};

}  // namespace farside::osc
