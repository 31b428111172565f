#include "btl_sm/remains.hpp"

#include <algorithm>
#include <list>
#include <mutex>

#include "btl_sm/memory/arena.hpp"

namespace farside::btl::sm {
namespace {

struct Graveyard {
    std::mutex mutex;
    std::list<Remains> graves;
};

/// Never destroyed, since a static object of the program's may hold a context.
Graveyard& graveyard() {
    static auto* const instance = new Graveyard;
    return *instance;
}

/// Frees what it can, and returns whether that was everything.
bool decay(Remains& remains) {
    Arena& arena = Arena::instance();
    std::erase_if(remains.outlets, [&](const Remains::Outlet& outlet) {
        const bool unread = outlet.reader->state == Inbox::State::closed ||
                            (outlet.ring ? outlet.ring->released : *outlet.last_loan);
        if (unread) arena.free(reinterpret_cast<std::byte*>(outlet.ring));
        return unread;
    });
    if (std::none_of(remains.outlets.begin(), remains.outlets.end(),
                     [](const Remains::Outlet& outlet) { return outlet.last_loan; })) {
        for (std::byte* chunk : remains.fragment_chunks) arena.free(chunk);
        remains.fragment_chunks.clear();
    }
    return remains.outlets.empty();
}

}  // namespace

void bury(Remains remains) {
    const std::lock_guard guard(graveyard().mutex);
    graveyard().graves.push_back(std::move(remains));
    graveyard().graves.remove_if(decay);
}

void free_unread_remains() {
    const std::lock_guard guard(graveyard().mutex);
    graveyard().graves.remove_if(decay);
}

}  // namespace farside::btl::sm
