#pragma once

#include <vector>

#include "btl_sm/arena.hpp"
#include "mca/btl.hpp"

namespace farside::btl::sm {

/// Its payload is in the arena, where a receiver can read it in place.
class Fragment final : public btl::Fragment {
    OBJ_CLASS(Fragment, btl::Fragment);

public:
    explicit Fragment(const Payload& memory) : shared(Arena::instance().address_of(memory.data)) {
        payload = memory.data;
        capacity = memory.size;
    }

    SharedAddress shared;
    std::uint64_t lent_until = 0;  ///< the ring position whose consumption ends the loan
    Fragment* next_lent = nullptr;
    Failure outcome;
};

/// Arena memory for a pool of fragments. Peers may still be reading it when the pool goes, so the
/// pool's owner decides when to free it.
class FragmentMemory final : public PayloadSource {
public:
    Chunk acquire(std::size_t size) override {
        chunks_.push_back(nullptr);
        try {
            chunks_.back() = Arena::instance().allocate(size);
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
