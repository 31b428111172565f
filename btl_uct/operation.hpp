#pragma once

#include "btl_uct/endpoints.hpp"
#include "mca/envelope.hpp"

namespace farside::btl::uct {

/// The part of a send or an RDMA operation that UCT completes. UCT stores the first error in
/// `status`, and its callback does no more than push this on the context's FIFO.
struct CompletionState : uct_completion_t, FifoItem {
    /// What may be awaited: the end of the operation's own posts, and of a read behind a put.
    enum Stage : unsigned { own_posts = 1, confirmation = 2 };

    /// The payload's owner is that FIFO.
    CompletionState(FreeListItem& owner, const Payload& payload) noexcept
        : uct_completion_t{finish, 0, UCS_OK},
          item(owner),
          finished(*static_cast<Fifo<CompletionState>*>(payload.owner)) {}

    void begin(Endpoint& to, Completion* then, BasicFreeList& home) noexcept {
        count = 1;
        status = UCS_OK;
        awaited = own_posts;
        peer = &to;
        done = then;
        pool = &home;
    }

    static void finish(uct_completion_t* completion) noexcept {
        auto& state = *static_cast<CompletionState*>(completion);
        state.finished.push(state);
    }

    FreeListItem& item;
    Fifo<CompletionState>& finished;
    Endpoint* peer = nullptr;
    Completion* done = nullptr;
    BasicFreeList* pool = nullptr;
    unsigned awaited = 0;  ///< Stages
    bool is_confirming_read = false;
};

/// A message: its envelope, then its payload, in registered memory.
class SendFragment final : public Fragment {
    OBJ_CLASS(SendFragment, Fragment);

public:
    explicit SendFragment(const Payload& memory) noexcept
        : state(*this, memory), iov{memory.data, 0, memory.registration, 0, 1} {
        payload = memory.data + sizeof(Envelope);
        capacity = memory.size - sizeof(Envelope);
    }

    CompletionState state;
    uct_iov_t iov;
};

/// A put, get or atomic on the caller's memory. It may take several posts, and holds one of its
/// completion's counts until the last of them has been made.
class RdmaOperation final : public FreeListItem {
    OBJ_CLASS(RdmaOperation, FreeListItem);

public:
    enum class Step : std::uint8_t { write, read, none };

    explicit RdmaOperation(const Payload& memory) noexcept
        : state(*this, memory), read(*this, memory) {
        read.is_confirming_read = true;
    }

    CompletionState state;
    Step next = Step::none;
    uct_iov_t iov{nullptr, 0, UCT_MEM_HANDLE_NULL, 0, 1};  ///< what is still to be moved
    std::uint64_t remote = 0;                              ///< where its first byte is at the peer
    uct_rkey_t key = UCT_INVALID_RKEY;

    // The first of the puts that one read confirms carries that read, and a list of the others.
    // Its `remote` and `key` are then those of the latest.
    CompletionState read;
    RdmaOperation* next_confirmed = nullptr;
};

}  // namespace farside::btl::uct
