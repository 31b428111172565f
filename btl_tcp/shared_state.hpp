#pragma once

#include <array>
#include <unordered_map>

#include "btl_tcp/wire.hpp"
#include "btl_tcp/zero_copy_sender.hpp"
#include "mca/btl.hpp"

namespace farside::btl::tcp {

/// Has room for its frame's header before the payload.
class Fragment final : public btl::Fragment {
    OBJ_CLASS(Fragment, btl::Fragment);

public:
    explicit Fragment(const Payload& memory) noexcept
        : pool_(*static_cast<BasicFreeList*>(memory.owner)) {
        payload = memory.data + sizeof(Header);
        capacity = memory.size - sizeof(Header);
    }
    void recycle() noexcept { pool_.put(*this); }

private:
    BasicFreeList& pool_;
};

/// For what has been read and not yet handled. An idle connection has none.
class ReadBuffer final : public FreeListItem {
    OBJ_CLASS(ReadBuffer, FreeListItem);

public:
    /// How far a read goes beyond the frame in hand. More would copy large transfers twice.
    static constexpr std::size_t lookahead = 16U << 10U;
    static constexpr std::size_t capacity = sizeof(Header) + max_message + lookahead;

    explicit ReadBuffer(const Payload& memory) noexcept : data(memory.data) {}
    std::byte* const data;
};

/// Memory that is open to peers.
struct Opening {
    std::span<std::byte> memory;
    std::size_t users = 0;  ///< transfers that are under way in it
};

/// What the streams of one context share.
struct SharedState : NonMovable {
    static constexpr std::array<std::size_t, 3> fragment_sizes{512 - sizeof(Header),
                                                               (8U << 10U) + 128, max_message};

    SharedState(const ContextConfig& context_config, std::uint64_t context_secret)
        : config(context_config),
          secret(context_secret),
          fragments{FreeList<Fragment>(pool_for(0, 32)), FreeList<Fragment>(pool_for(1, 4)),
                    FreeList<Fragment>(pool_for(2, 1))} {}

    const ContextConfig config;
    const std::uint64_t secret;
    std::array<FreeList<Fragment>, fragment_sizes.size()> fragments;
    FreeList<ReadBuffer> buffers{{.payload_size = ReadBuffer::capacity, .chunk_items = 1}};
    ZeroCopySender zero_copy_sender;
    std::unordered_map<std::uint64_t, Opening> openings;  ///< by key
    std::size_t unfinished = 0;  ///< unwritten frames and unanswered transfers, on all streams

private:
    FreeListConfig pool_for(std::size_t index, std::size_t chunk_items) noexcept {
        return {.payload_size = sizeof(Header) + fragment_sizes[index],
                .chunk_items = chunk_items,
                .owner = static_cast<BasicFreeList*>(&fragments[index])};
    }
};

}  // namespace farside::btl::tcp
