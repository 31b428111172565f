#pragma once

#include "btl_uct/endpoints.hpp"
#include "mca/envelope.hpp"

namespace farside::btl::uct {

/// The part of a fragment that UCT completes. UCT stores the first error in `status`, and its
/// callback does no more than push the fragment on the context's FIFO.
struct CompletionState : uct_completion_t, FifoItem {
    /// The payload's owner is that FIFO.
    CompletionState(FreeListItem& fragment, const Payload& payload) noexcept
        : uct_completion_t{finish, 0, UCS_OK},
          item(fragment),
          finished(*static_cast<Fifo<CompletionState>*>(payload.owner)) {}

    void begin(Endpoint& to, Completion* then, BasicFreeList& home) noexcept {
        count = 1;
        status = UCS_OK;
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
    enum class Step : std::uint8_t { write, read_back, read, none };

    explicit RdmaOperation(const Payload& memory) noexcept : state(*this, memory) {}

    CompletionState state;
    Step next = Step::none;
    uct_iov_t iov{nullptr, 0, UCT_MEM_HANDLE_NULL, 0, 1};  ///< what is still to be moved
    std::uint64_t remote = 0;                              ///< where its first byte is at the peer
    uct_rkey_t key = UCT_INVALID_RKEY;
};

}  // namespace farside::btl::uct
