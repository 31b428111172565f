#include "mca/btl.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

namespace farside::btl {
namespace {

constexpr Failure no_put{Status::unsupported, 0, "this transport has no put"};
constexpr Failure no_get{Status::unsupported, 0, "this transport has no get"};
constexpr Failure no_atomics{Status::unsupported, 0, "this transport has no atomics"};

struct Unmap {
    std::size_t size;
    void operator()(std::byte* start) const noexcept { munmap(start, size); }
};
using Pages = std::unique_ptr<std::byte, Unmap>;

/// Zeroed pages that hold nothing else, since adapters grant access by the page.
Pages allocate_pages(std::size_t size) {
    const std::size_t length = std::max<std::size_t>(size, 1);
    void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        fail(Status::no_memory, "cannot allocate ", size, " bytes: ", errno_text(errno));
    }
    return {static_cast<std::byte*>(start), Unmap{length}};
}

}  // namespace

Ref<Region> Context::register_memory(std::byte* /*start*/, std::size_t /*size*/,
                                     Access /*access*/) {
    fail(Status::unsupported, "this transport cannot register memory");
}

Ref<Region> Context::register_relaxed(std::byte* start, std::size_t size) {
    return register_memory(start, size, Access::remote);
}

Ref<Region> Context::allocate_region(std::size_t size) {
    Pages pages = allocate_pages(size);
    Ref<Region> region = register_memory(pages.get(), size, Access::remote);
    region->storage_ = std::move(pages);
    return region;
}

Ref<RemoteKey> Context::import_key(Endpoint& /*peer*/, ByteView /*key*/) {
    fail(Status::unsupported, "this transport cannot reach a peer's memory");
}

Posted Context::put(Endpoint& /*peer*/, LocalSpan /*from*/, RemoteAddress /*to*/,
                    Completion& /*done*/) noexcept {
    return refuse(no_put);
}

Posted Context::get(Endpoint& /*peer*/, LocalSpan /*to*/, RemoteAddress /*from*/,
                    Completion& /*done*/) noexcept {
    return refuse(no_get);
}

Posted Context::atomic(Endpoint& /*peer*/, const Atomic& /*operation*/, RemoteAddress /*word*/,
                       std::uint64_t& /*result*/, Completion& /*done*/) noexcept {
    return refuse(no_atomics);
}

}  // namespace farside::btl
