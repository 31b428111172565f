#pragma once

#include <map>

#include "osc_rdma/message/channel.hpp"

namespace farside::osc {

/// The keys that two ranks of a window have to each other's memory. An origin gets a region's key
/// at its first use and keeps it; a target revokes it before it detaches the region, so no key is
/// ever stale.
class RemoteKeyCache {
public:
    struct RemoteRegion {
        Interval bounds;
        bool registered;                ///< by its owner, for all origins alike
        Ref<btl::RemoteMemory> memory;  ///< null if RDMA can't reach it from here
        /// Of a neighbour's device memory, unless it has failed to open.
        std::optional<accelerator::IpcHandle> handle{};
        accelerator::IpcMapping mapping{};
        accelerator::Device* mapped_by = nullptr;
    };

    RemoteKeyCache(Channel& channel, OwnMemory& memory) noexcept
        : channel_(channel), memory_(memory) {}

    /// The peer's region that holds `offset`, if it is known. It is good until the next wait.
    [[nodiscard]] const RemoteRegion* find(std::int64_t offset) const noexcept;
    /// Asks the peer for that region, and waits for the answer.
    void query(std::int64_t offset);
    /// An empty key says that the region isn't registered.
    void add(Interval bounds, ByteView key);
    /// Null if the key is empty, or can't be used.
    Ref<btl::RemoteMemory> import(ByteView key);

    /// Where `device` finds those bytes of the peer's device memory; null unless one known region
    /// holds them, and can be mapped. It is good until the next wait.
    std::byte* map(Interval wanted, accelerator::Device& device);
    void unmap_all() noexcept;

    /// Asks the peer to drop its key to the region at `start`.
    void revoke(std::int64_t start);
    [[nodiscard]] bool all_dropped() const noexcept { return revocations_ == 0; }

    void on_message(const wire::Header& header, ByteView body);

private:
    void answer(const wire::KeyQuery& query);

    Channel& channel_;
    OwnMemory& memory_;
    std::map<std::int64_t, RemoteRegion> regions_;
    std::uint64_t queries_ = 0;
    std::uint64_t answers_ = 0;
    std::uint64_t revocations_ = 0;  ///< unanswered
};

}  // namespace farside::osc
