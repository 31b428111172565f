#pragma once

// The pooled descriptors of what a context posts.

#include <cstdint>
#include <vector>

#include "btl_ofi/memory.hpp"
#include "btl_ofi/peer.hpp"
#include "mca/envelope.hpp"

namespace farside::btl::ofi {

/// A message behind room for its envelope. Sending sets only a length, a peer and a context.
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
    /// Registered words, for an atomic and for the read that confirms a put.
    struct Scratch {
        std::uint64_t operand;
        std::uint64_t expected;
        std::uint64_t fetched;
    };

    /// Enters itself in the vector that owns its pool.
    explicit Operation(const Payload& memory)
        : scratch(*new (memory.data) Scratch),
          descriptor(static_cast<Region*>(memory.registration)->descriptor) {
        static_cast<std::vector<Operation*>*>(memory.owner)->push_back(this);
    }

    RequestContext context{.operation = this};
    Peer* peer = nullptr;  ///< null while it is in the pool
    Completion* completion = nullptr;
    Fragment* fragment = nullptr;
    std::uint64_t* result = nullptr;  ///< of an atomic
    unsigned steps_left = 0;          ///< entries still to come
    Failure failure;

    Scratch& scratch;
    void* descriptor;
    RequestContext confirmation{.operation = this};
    fi_rma_iov last_byte{};
};

}  // namespace farside::btl::ofi
