#pragma once

#include <vector>

#include "btl_sm/fragment.hpp"
#include "btl_sm/inbox.hpp"
#include "btl_sm/ring.hpp"

namespace farside::btl::sm {

/// The shared memory of a destroyed context, from which peers may still have messages to read.
struct RetiredMemory {
    struct SentRing {
        Ring* ring;  ///< null if there were only queue entries
        const Inbox* reader;
        const Receipt* last_reference;  ///< null if there is none
    };

    std::vector<SentRing> sent_rings;
    std::vector<std::byte*> fragment_chunks;
};

/// Frees `retired` as soon as no peer can touch it: now, or in a later call to either function.
void retire(RetiredMemory retired);
void free_unread_remains();

}  // namespace farside::btl::sm
