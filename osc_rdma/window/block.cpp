#include "osc_rdma/window/block.hpp"

#include <cstdlib>

#include "opal/bytes.hpp"
#include "opal/error.hpp"

namespace farside::osc {
namespace {

constexpr std::size_t page = 4096;

std::byte* allocate_privately(std::size_t size) {
    void* data = size < PTRDIFF_MAX - cache_line ? std::calloc(1, size + cache_line) : nullptr;
    if (!data) {
        fail(Status::no_memory, "there is no memory for ", size,
             " bytes. Ask for less, or raise the process's limit (ulimit -v).");
    }
    return static_cast<std::byte*>(data);
}

}  // namespace

Block::Block(SharedMemory* arena, std::size_t size, Contents contents) {
    if (size == 0) return;
    // Programs' large buffers start near the start of a page, and a copy is much slower when its
    // two addresses are close modulo the page size. So a large block starts in the middle of one.
    const bool staggered = size >= 16 * page && size <= PTRDIFF_MAX;
    if (staggered) size += page;
    std::byte* start = !arena                         ? allocate_privately(size)
                       : contents == Contents::zeroes ? arena->allocate_zeroed(size)
                                                      : arena->allocate(size);
    data_ = {start, Release{arena}};
    lead_ = (page / 2 - reinterpret_cast<std::uintptr_t>(start)) % (staggered ? page : cache_line);
}

SharedAddress Block::address() const {
    const SharedMemory* arena = data_.get_deleter().arena;
    return arena ? arena->locate(data(), 1).value_or(SharedAddress{}) : SharedAddress{};
}

void Block::Release::operator()(std::byte* data) const noexcept {
    arena ? arena->free(data) : std::free(data);
}

}  // namespace farside::osc
