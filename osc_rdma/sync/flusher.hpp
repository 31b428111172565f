#pragma once

#include <vector>

#include "osc_rdma/conversation.hpp"

namespace farside::osc {

enum class Completeness : std::uint8_t {
    local,   ///< buffers may be reused, and results have arrived
    remote,  ///< and the targets have the data
};

/// Completes a window's indirect operations. Its work is in proportion to the targets that have
/// had any, and it waits only for what came before the call, whatever other threads add meanwhile.
class Flusher {
public:
    Flusher(Switchboard& board, DirectPath& direct) noexcept : board_(board), direct_(direct) {}

    /// To be called after each use of the conversation as an origin, before the lock is dropped.
    void note(Conversation& conversation) {
        if (!conversation.listed) [[unlikely]]
            list(conversation);
    }

    // These throw only if the window fails, so that an epoch can be closed before its operations'
    // errors are raised.
    void complete(Conversation& conversation, Completeness level);
    void complete_all(Completeness level) {
        if (!listed_.empty()) complete_listed(level);
    }

    /// For the flush of a passive epoch, as opposed to a step in ending one.
    void note_flush() noexcept {
        for (Conversation* conversation : listed_) conversation->completes_locally = false;
    }

    /// Throws the first unreported error of any operation.
    void raise_errors() {
        board_.check_health();
        if (!listed_.empty()) raise_listed_errors();
    }

private:
    struct Goal {
        Conversation* conversation;
        Origin::Mark messages;
        Rdma::Mark transfers;
    };

    void list(Conversation& conversation);
    static Goal start(Conversation& conversation, Completeness level);
    void await(const Goal& goal);
    void complete_listed(Completeness level);
    void raise_listed_errors();

    Switchboard& board_;
    DirectPath& direct_;
    std::vector<Conversation*> listed_;
    std::vector<Goal> spare_goals_;  ///< only its capacity matters
};

}  // namespace farside::osc
