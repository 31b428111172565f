#include "mca/port/owned_memory.hpp"

#include <map>
#include <mutex>

namespace farside::btl::owned_memory {
namespace {

struct Blocks {
    std::mutex mutex;
    std::map<const void*, std::shared_ptr<const Block>> by_start;
};

/// Never destroyed, since programs free memory from their own destructors.
Blocks& blocks() {
    static Blocks& all = *new Blocks;
    return all;
}

}  // namespace

void add(Block block) {
    const std::scoped_lock lock(blocks().mutex);
    blocks().by_start[block.data()] = std::make_shared<const Block>(block);
}

void remove(const void* start) noexcept {
    const std::scoped_lock lock(blocks().mutex);
    blocks().by_start.erase(start);
}

std::weak_ptr<const Block> find(const std::byte* address) {
    const std::scoped_lock lock(blocks().mutex);
    const auto next = blocks().by_start.upper_bound(address);
    if (next == blocks().by_start.begin()) return {};
    const std::shared_ptr<const Block>& block = std::prev(next)->second;
    return address < block->data() + block->size() ? block : nullptr;
}

}  // namespace farside::btl::owned_memory
