#include "osc_rdma/window/allocation.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "opal/bytes.hpp"
#include "opal/error.hpp"

namespace farside::osc {
namespace {

/// A copy is much slower when its two addresses are close modulo this.
constexpr std::size_t aliasing_period = 4096;

/// A program may leave whole pages protected, so those never go back to the heap.
std::byte* allocate_privately(std::size_t size, bool own_pages) {
    void* data = size >= PTRDIFF_MAX ? nullptr
                 : own_pages         ? mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                     : std::calloc(1, size);
    if (!data || data == MAP_FAILED) {
        fail(Status::no_memory, "there is no memory for ", size,
             " bytes. Ask for less, or raise the process's limit (ulimit -v).");
    }
    return static_cast<std::byte*>(data);
}

}  // namespace

Allocation::Allocation(SharedMemory* arena, std::size_t size, Contents contents,
                       std::size_t alignment) {
    if (size == 0) return;
    const std::size_t page = page_size();
    const bool own_pages = alignment >= page;
    // Programs' large buffers start near the start of a page, so a large block starts in the
    // middle.
    const bool staggered = size > 16 * aliasing_period && alignment <= aliasing_period / 2;
    const std::size_t unit = staggered ? aliasing_period : std::max(alignment, cache_line);
    const std::size_t given = own_pages ? page : arena ? cache_line : 0;
    if (size <= PTRDIFF_MAX)
        size = round_up(size, own_pages ? page : 1) + unit - std::min(given, unit);

    std::byte* start = !arena                         ? allocate_privately(size, own_pages)
                       : contents == Contents::zeroes ? arena->allocate_zeroed(size, own_pages)
                                                      : arena->allocate(size);
    data_ = {start, Release{arena, !arena && own_pages ? size : 0}};
    lead_ = ((staggered ? unit / 2 : 0) - reinterpret_cast<std::uintptr_t>(start)) % unit;
}

std::size_t Allocation::page_size() noexcept { return getpagesize(); }

SharedAddress Allocation::address() const {
    const SharedMemory* arena = data_.get_deleter().arena;
    return arena ? arena->locate(data(), 1).value_or(SharedAddress{}) : SharedAddress{};
}

void Allocation::Release::operator()(std::byte* data) const noexcept {
    if (arena) return arena->free(data);
    mapped != 0 ? void(munmap(data, mapped)) : std::free(data);
}

}  // namespace farside::osc
