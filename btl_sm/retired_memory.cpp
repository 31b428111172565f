#include "btl_sm/retired_memory.hpp"

#include <algorithm>
#include <list>
#include <mutex>

#include "btl_sm/memory/arena.hpp"

namespace farside::btl::sm {
namespace {

struct RetiredList {
    std::mutex mutex;
    std::list<RetiredMemory> graves;
};

/// Never destroyed, since a static object of the program's may hold a context.
RetiredList& retired_list() {
    static auto* const instance = new RetiredList;
    return *instance;
}

/// Frees what it can, and returns whether that was everything.
bool decay(RetiredMemory& retired) {
    Arena& arena = Arena::instance();
    std::erase_if(retired.sent_rings, [&](const RetiredMemory::SentRing& sent_ring) {
        const bool unread = sent_ring.reader->state == Inbox::State::closed ||
                            (sent_ring.ring ? sent_ring.ring->released : *sent_ring.last_reference);
        if (unread) arena.free(reinterpret_cast<std::byte*>(sent_ring.ring));
        return unread;
    });
    if (std::none_of(
            retired.sent_rings.begin(), retired.sent_rings.end(),
            [](const RetiredMemory::SentRing& sent_ring) { return sent_ring.last_reference; })) {
        for (std::byte* chunk : retired.fragment_chunks) arena.free(chunk);
        retired.fragment_chunks.clear();
    }
    return retired.sent_rings.empty();
}

}  // namespace

void retire(RetiredMemory retired) {
    const std::lock_guard guard(retired_list().mutex);
    retired_list().graves.push_back(std::move(retired));
    retired_list().graves.remove_if(decay);
}

void free_unread_remains() {
    const std::lock_guard guard(retired_list().mutex);
    retired_list().graves.remove_if(decay);
}

}  // namespace farside::btl::sm
