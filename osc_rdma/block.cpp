#include "osc_rdma/block.hpp"

#include <cstdlib>

#include "opal/bytes.hpp"
#include "opal/error.hpp"

namespace farside::osc {
namespace {

std::byte* allocate_privately(std::size_t size) {
    void* data = nullptr;
    if (size > PTRDIFF_MAX || posix_memalign(&data, cache_line, size) != 0) {
        fail(Status::no_memory, "there is no memory for ", size,
             " bytes. Ask for less, or raise the process's limit (ulimit -v).");
    }
    return static_cast<std::byte*>(data);
}

}  // namespace

Block::Block(SharedMemory* arena, std::size_t size) {
    if (size != 0)
        data_ = {arena ? arena->allocate(size) : allocate_privately(size), Release{arena}};
}

SharedAddress Block::address() const {
    const SharedMemory* arena = data_.get_deleter().arena;
    return arena ? arena->locate(data(), 1).value_or(SharedAddress{}) : SharedAddress{};
}

void Block::Release::operator()(std::byte* data) const noexcept {
    arena ? arena->free(data) : std::free(data);
}

}  // namespace farside::osc
