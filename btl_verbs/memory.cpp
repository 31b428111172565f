#include "btl_verbs/memory.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

namespace farside::btl::verbs {
namespace {

Handle<ibv_mr> pin(ibv_pd& domain, void* start, std::size_t size, unsigned access) {
    Handle<ibv_mr> registration(ibv_reg_mr(&domain, start, size, access));
    if (!registration) {
        const int error_number = errno;
        fail_to(
            concat("register ", size, " bytes with ", ibv_get_device_name(domain.context->device)),
            error_number);
    }
    return registration;
}

}  // namespace

Region::Region(ibv_pd& domain, std::byte* memory, std::size_t bytes, unsigned access) {
    start = memory;
    size = bytes;
    if (size > 0) registration_ = pin(domain, start, size, access);
    if ((access & IBV_ACCESS_REMOTE_READ) != 0) {
        const RemoteSpan span{address_of(start), size, registration_ ? registration_->rkey : 0};
        const ByteView view = bytes_of(span);
        key.assign(view.begin(), view.end());
    }
}

RemoteKey::RemoteKey(ByteView key) {
    if (key.size() != sizeof span) {
        fail(Status::bad_argument, "a verbs key has ", sizeof span, " bytes, not ", key.size());
    }
    span = load<RemoteSpan>(key.data());
}

PayloadSource::Chunk PinnedSource::acquire(std::size_t size) {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        fail(Status::no_memory, "cannot map ", size, " bytes of buffers: ", errno_text(errno));
    }
    // After a fork, older kernels would leave the adapter with the child's copy of these pages.
    madvise(pages, size, MADV_DONTFORK);
    try {
        return {static_cast<std::byte*>(pages), size, pin(domain_, pages, size, access_).release()};
    } catch (...) {
        munmap(pages, size);
        throw;
    }
}

void PinnedSource::release(const Chunk& chunk) noexcept {
    ibv_dereg_mr(static_cast<ibv_mr*>(chunk.registration));
    munmap(chunk.data, chunk.size);
}

BlockLease take_block(FreeList<PinnedBlock>& pool) {
    BlockLease block(pool.get(), {&pool});
    if (!block) fail_to("register memory for a connection", ENOMEM);
    std::memset(block->data, 0, block->span.size);
    return block;
}

}  // namespace farside::btl::verbs
