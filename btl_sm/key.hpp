#pragma once

#include <atomic>
#include <cstdint>

#include "mca/btl.hpp"

namespace farside::btl::sm {

/// Where some of a process's memory is.
struct Location {
    std::uint64_t pointer = 0;  ///< in that process's address space
    SharedAddress shared;       ///< null unless it lies in an arena
};

/// A word in the owner's arena that holds a key's digest for as long as that key is good.
using Seal = std::atomic<std::uint64_t>;

/// What Region::key holds.
struct Key {
    Location start;
    std::uint64_t size = 0;
    std::uint64_t serial = 0;
    SharedAddress seal;

    /// Ties every field to the context that has `secret`. Never 0.
    [[nodiscard]] std::uint64_t digest(std::uint64_t secret) const noexcept;

    [[nodiscard]] bool holds(std::uint64_t offset, std::uint64_t length) const noexcept {
        return offset <= size && length <= size - offset;
    }
};

/// Memory that is open to peers. Nothing is pinned, so this takes no system call.
class SealedRegion final : public Region {
    OBJ_CLASS(SealedRegion, Region);

public:
    /// `serial` must differ from that of the context's other regions, past ones included.
    SealedRegion(std::span<std::byte> memory, std::uint64_t secret, std::uint64_t serial);
    ~SealedRegion() override;

private:
    Seal* seal_;
};

class ImportedKey final : public RemoteKey {
    OBJ_CLASS(ImportedKey, RemoteKey);

public:
    /// Throws unless `bytes` is a good key of the context that has `secret`.
    ImportedKey(ByteView bytes, std::uint64_t secret);

    [[nodiscard]] bool is_revoked() const noexcept { return seal_->load() != digest_; }
    [[nodiscard]] const Key& key() const noexcept { return key_; }

    std::byte* mapped = nullptr;  ///< the region's start, if loads and stores reach it

private:
    Key key_;
    std::uint64_t digest_;
    const Seal* seal_;
};

}  // namespace farside::btl::sm
