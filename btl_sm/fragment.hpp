#pragma once

#include <vector>

#include "btl_sm/memory/arena.hpp"
#include "mca/btl.hpp"

namespace farside::btl::sm {

/// A message that stays in its fragment until the receiver has read it.
struct FragmentReference {
    SharedAddress payload;
    std::uint64_t length;
};

struct QueuedReference {
    FragmentReference reference;
    SharedAddress sender;  ///< its inbox
};

/// Set by the reader of a QueuedReference. It has the cache line before the payload.
using Receipt = std::atomic<bool>;

/// Private memory in which a message is written, for a StreamingCopy.
class StagingBuffer final : public FreeListItem {
    OBJ_CLASS(StagingBuffer, FreeListItem);

public:
    explicit StagingBuffer(const Payload& payload) noexcept : memory(payload.data) {}

    std::byte* memory;
};

/// Its payload is in the arena, where a receiver can read it in place, or until it is sent on a
/// StagingBuffer.
class Fragment final : public btl::Fragment {
    OBJ_CLASS(Fragment, btl::Fragment);

public:
    explicit Fragment(const Payload& memory)
        : pool(*static_cast<BasicFreeList*>(memory.owner)),
          receipt(*reinterpret_cast<Receipt*>(memory.data)),
          shared(Arena::instance().address_of(memory.data + cache_line)) {
        payload = home();
        capacity = memory.size - cache_line;
    }

    [[nodiscard]] std::byte* home() const noexcept {
        return reinterpret_cast<std::byte*>(&receipt) + cache_line;
    }
    void recycle() noexcept { pool.put(*this); }
    /// Whether its reference is over, once the ring has been consumed up to `position`.
    [[nodiscard]] bool is_returned(std::uint64_t position) const noexcept {
        return referenced_until == 0 ? receipt.load() : referenced_until <= position;
    }

    BasicFreeList& pool;
    Receipt& receipt;
    SharedAddress shared;
    std::uint64_t referenced_until =
        0;  ///< the ring position that ends the reference; 0 if a queue entry made it
    bool awaited = false;  ///< its return by queue entry is
    StagingBuffer* staging_buffer = nullptr;
    Fragment* next_referenced = nullptr;
    Failure outcome;
};

/// Arena memory for a pool of fragments. Peers may still be reading it when the pool goes, so the
/// pool's owner decides when to free it.
class FragmentMemory final : public PayloadSource {
public:
    Chunk acquire(std::size_t size) override {
        chunks_.push_back(nullptr);
        try {
            chunks_.back() = Arena::instance().allocate_pooled(size);
        } catch (...) {
            chunks_.pop_back();
            throw;
        }
        return {chunks_.back(), size, nullptr};
    }
    void release(const Chunk& /*chunk*/) noexcept override {}

    [[nodiscard]] std::vector<std::byte*> take_chunks() noexcept { return std::move(chunks_); }

private:
    std::vector<std::byte*> chunks_;
};

}  // namespace farside::btl::sm
