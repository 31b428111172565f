#pragma once

#include <vector>

#include "btl_sm/fragment.hpp"
#include "btl_sm/inbox.hpp"
#include "btl_sm/ring.hpp"

namespace farside::btl::sm {

/// The shared memory of a destroyed context, from which peers may still have messages to read.
struct Remains {
    struct Outlet {
        Ring* ring;  ///< null if there were only letters
        const Inbox* reader;
        const Receipt* last_loan;  ///< null if there is none
    };

    std::vector<Outlet> outlets;
    std::vector<std::byte*> fragment_chunks;
};

/// Frees `remains` as soon as no peer can touch it: now, or in a later call to either function.
void bury(Remains remains);
void free_unread_remains();

}  // namespace farside::btl::sm
