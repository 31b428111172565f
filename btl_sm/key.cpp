#include "btl_sm/key.hpp"

#include <array>
#include <bit>
#include <mutex>
#include <vector>

#include "btl_sm/memory/arena.hpp"

namespace farside::btl::sm {
namespace {

/// Holders of a revoked key still read its seal, so a seal's memory is only ever reused as a seal.
class SealPool {
public:
    static SealPool& instance() {
        static auto* const pool = new SealPool;
        return *pool;
    }

    Seal& take() {
        const std::lock_guard guard(mutex_);
        Arena& arena = Arena::instance();
        // After a fork, the inherited seals are still the parent's.
        while (!free_.empty() && !arena.owns(arena.address_of(free_.back()))) free_.pop_back();
        if (free_.empty()) grow(arena);
        Seal* seal = free_.back();
        free_.pop_back();
        return *seal;
    }

    void give_back(Seal& seal) noexcept {
        seal.store(0);
        const std::lock_guard guard(mutex_);
        free_.push_back(&seal);
    }

private:
    void grow(Arena& arena) {
        using Batch = std::array<Seal, 512>;
        total_ += std::tuple_size_v<Batch>;
        free_.reserve(std::bit_ceil(total_));  // so that give_back() can't fail
        for (Seal& seal : *new (arena.allocate_pooled(sizeof(Batch))) Batch{})
            free_.push_back(&seal);
    }

    std::mutex mutex_;
    std::vector<Seal*> free_;
    std::size_t total_ = 0;
};

Key parse_key(ByteView bytes) {
    if (bytes.size() != sizeof(Key)) {
        fail(Status::bad_argument, "a shared-memory key has ", sizeof(Key), " bytes, not ",
             bytes.size());
    }
    return load<Key>(bytes.data());
}

}  // namespace

// Guards against stale and damaged keys. It needn't resist forgery: only the user's own processes
// can reach a seal at all.
std::uint64_t Key::digest(std::uint64_t secret) const noexcept {
    using Words = std::array<std::uint64_t, sizeof(Key) / sizeof(std::uint64_t)>;
    std::uint64_t hash = secret;
    for (const std::uint64_t word : std::bit_cast<Words>(*this)) {
        hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 32U;
    }
    return hash | 1U;
}

SealedRegion::SealedRegion(std::span<std::byte> memory, std::uint64_t secret,
                           std::uint64_t serial) {
    start = memory.data();
    size = memory.size();
    key.resize(sizeof(Key));
    seal_ = &SealPool::instance().take();

    const Arena& arena = Arena::instance();
    const Location location{reinterpret_cast<std::uintptr_t>(start),
                            arena.viewable_address(start, size)};
    const Key contents{location, size, serial, arena.address_of(seal_)};
    store(key.data(), contents);
    seal_->store(contents.digest(secret));
}

SealedRegion::~SealedRegion() { SealPool::instance().give_back(*seal_); }

ImportedKey::ImportedKey(ByteView bytes, std::uint64_t secret)
    : key_(parse_key(bytes)),
      digest_(key_.digest(secret)),
      seal_(&Arena::instance().object_at<Seal>(key_.seal)) {
    if (is_revoked()) fail(Status::out_of_range, "the key opens no memory of this peer");
}

}  // namespace farside::btl::sm
