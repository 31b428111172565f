#pragma once

#include "btl_uct/endpoints.hpp"
#include "mca/envelope.hpp"

namespace farside::btl::uct {

/// The part of a fragment that UCT completes. UCT stores the first error in `status`, and its
/// callback does no more than push the fragment on the context's FIFO.
struct Pending : uct_completion_t, FifoItem {
    /// The payload's owner is that FIFO.
    Pending(FreeListItem& fragment, const Payload& payload) noexcept
        : uct_completion_t{finish, 0, UCS_OK},
          item(fragment),
          finished(*static_cast<Fifo<Pending>*>(payload.owner)) {}

    void begin(Endpoint& to, Completion* then, BasicFreeList& home) noexcept {
        count = 1;
        status = UCS_OK;
        peer = &to;
        done = then;
        pool = &home;
    }

    static void finish(uct_completion_t* completion) noexcept {
        auto& pending = *static_cast<Pending*>(completion);
        pending.finished.push(pending);
    }

    FreeListItem& item;
    Fifo<Pending>& finished;
    Endpoint* peer = nullptr;
    Completion* done = nullptr;
    BasicFreeList* pool = nullptr;
};

/// A message: its envelope, then its payload, in registered memory.
class SendFragment final : public Fragment {
    OBJ_CLASS(SendFragment, Fragment);

public:
    explicit SendFragment(const Payload& memory) noexcept
        : pending(*this, memory), iov{memory.data, 0, memory.registration, 0, 1} {
        payload = memory.data + sizeof(Envelope);
        capacity = memory.size - sizeof(Envelope);
    }

    Pending pending;
    uct_iov_t iov;
};

/// A put, get or atomic on the caller's memory. It may take several posts, and holds one of its
/// completion's counts until the last of them has been made.
class UserFragment final : public FreeListItem {
    OBJ_CLASS(UserFragment, FreeListItem);

public:
    enum class Step : std::uint8_t { write, read_back, read, none };

    explicit UserFragment(const Payload& memory) noexcept : pending(*this, memory) {}

    Pending pending;
    Step next = Step::none;
    uct_iov_t iov{nullptr, 0, UCT_MEM_HANDLE_NULL, 0, 1};  ///< what is still to be moved
    std::uint64_t remote = 0;                              ///< where its first byte is at the peer
    uct_rkey_t key = UCT_INVALID_RKEY;
};

}  // namespace farside::btl::uct
