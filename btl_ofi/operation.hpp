#pragma once

// The pooled descriptors of what a context posts.

#include <array>
#include <cstdint>
#include <vector>

#include "btl_ofi/memory.hpp"
#include "btl_ofi/peer.hpp"
#include "mca/envelope.hpp"

namespace farside::btl::ofi {

/// A message behind room for its envelope. Sending sets only a length, a peer and a RequestContext.
class Fragment final : public btl::Fragment {
    OBJ_CLASS(Fragment, btl::Fragment);

public:
    explicit Fragment(const Payload& memory)
        : segment{memory.data, 0},
          descriptor(static_cast<Region*>(memory.registration)->descriptor),
          request{&segment, &descriptor, 1, FI_ADDR_UNSPEC, nullptr, 0},
          pool(*static_cast<BasicFreeList*>(memory.owner)) {
        payload = memory.data + sizeof(Envelope);
        capacity = memory.size - sizeof(Envelope);
    }

    iovec segment;
    void* descriptor;
    fi_msg request;
    BasicFreeList& pool;
};

/// Something posted, until the library has finished with it.
class Operation final : public FreeListItem, public FifoItem {
    OBJ_CLASS(Operation, FreeListItem);

public:
    enum class Type : std::uint8_t { send, keepalive, put, get, fetch_add, compare_swap };
    /// What may be awaited: the operation's own queue entry, and that of a read behind a put.
    enum Step : unsigned { own_entry = 1, confirmation = 2 };

    /// Registered memory, for an atomic, a keep-alive, an inline put, and the read that confirms a
    /// put.
    struct Scratch {
        std::uint64_t operand;
        std::uint64_t expected;
        std::uint64_t fetched;
        std::array<std::byte, longest_inline_put> data;
    };

    /// Enters itself in the vector that owns its pool.
    explicit Operation(const Payload& memory)
        : scratch(*new (memory.data) Scratch),
          scratch_descriptor(static_cast<Region*>(memory.registration)->descriptor) {
        static_cast<std::vector<Operation*>*>(memory.owner)->push_back(this);
    }

    [[nodiscard]] bool is_remote_access() const noexcept { return type >= Type::put; }
    [[nodiscard]] bool is_atomic() const noexcept { return type >= Type::fetch_add; }

    RequestContext context{.operation = this};
    Peer* peer = nullptr;  ///< null while it is in the pool
    Type type = Type::send;
    unsigned awaited = 0;  ///< Steps
    Completion* completion = nullptr;
    Fragment* fragment = nullptr;
    Failure failure;

    iovec local{};
    void* local_descriptor = nullptr;
    fi_rma_iov remote{};
    std::uint64_t* result = nullptr;  ///< of an atomic
    Scratch& scratch;
    void* scratch_descriptor;

    // The first of the puts that one read confirms carries that read, and a list of the others.
    RequestContext read_context{.operation = this};
    fi_rma_iov last_byte{};
    Operation* next_confirmed = nullptr;
};

}  // namespace farside::btl::ofi
