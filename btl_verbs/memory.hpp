#pragma once

// Registered memory: the caller's, and our own.

#include <memory>

#include "btl_verbs/library.hpp"
#include "btl_verbs/wire.hpp"

namespace farside::btl::verbs {

class Region final : public btl::Region {
    OBJ_CLASS(Region, btl::Region);

public:
    /// Has a key only if `access`, a set of ibv_access_flags, lets peers read.
    Region(ibv_pd& domain, std::byte* memory, std::size_t bytes, unsigned access);

    [[nodiscard]] std::uint32_t local_key() const noexcept { return registration_->lkey; }

private:
    Handle<ibv_mr> registration_;  ///< null if the region is empty
};

class RemoteKey final : public btl::RemoteKey {
    OBJ_CLASS(RemoteKey, btl::RemoteKey);

public:
    /// Throws if `key` is not a Region's.
    explicit RemoteKey(ByteView key);

    RemoteSpan span;
};

/// Registered pages of their own, zeroed. A chunk's `registration` is its ibv_mr.
class PinnedSource final : public PayloadSource {
public:
    PinnedSource(ibv_pd& domain, unsigned access) noexcept : domain_(domain), access_(access) {}

    Chunk acquire(std::size_t size) override;
    void release(const Chunk& chunk) noexcept override;

private:
    ibv_pd& domain_;
    unsigned access_;
};

inline const ibv_mr& registration_of(const Payload& payload) noexcept {
    return *static_cast<const ibv_mr*>(payload.registration);
}

/// A pooled piece of registered memory. Its source decides whether peers may reach it.
class PinnedBlock final : public FreeListItem {
    OBJ_CLASS(PinnedBlock, FreeListItem);

public:
    explicit PinnedBlock(const Payload& payload) noexcept
        : data(payload.data),
          local_key(registration_of(payload).lkey),
          span{address_of(payload.data), payload.size, registration_of(payload).rkey} {}

    std::byte* data;
    std::uint32_t local_key;
    RemoteSpan span;
};

struct ReturnBlock {
    FreeList<PinnedBlock>* pool = nullptr;
    void operator()(PinnedBlock* block) const noexcept { pool->put(*block); }
};
using BlockLease = std::unique_ptr<PinnedBlock, ReturnBlock>;

/// A zeroed block. Throws if there is none.
BlockLease take_block(FreeList<PinnedBlock>& pool);

}  // namespace farside::btl::verbs
