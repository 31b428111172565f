#include "btl_ofi/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

namespace farside::btl::ofi {
namespace {

constexpr std::uint64_t remote_rights = FI_REMOTE_READ | FI_REMOTE_WRITE;

/// Begins a packed key. The provider's own follows: 8 bytes, or a raw key of any length.
struct Extent {
    std::uint64_t base;
    std::uint64_t size;
};

std::uint64_t rights_for(Access access) {
    switch (access) {
        case Access::local_read: return FI_WRITE;  // the source of a write
        case Access::local_write: return FI_WRITE | FI_READ;
        case Access::remote: break;
    }
    return FI_WRITE | FI_READ | remote_rights;
}

/// Makes libfabric's registration cache forget a range. The MPI may have turned that cache on, and
/// its usual monitor only hooks the C library, so an entry outlives a raw system call and then
/// reaches the old pages. The hooks report a range before the kernel sees the call, which it then
/// refuses for its unaligned address. Open MPI would abort if that address began a registration.
void evict_from_caches(std::byte* start, std::size_t size) {
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    const std::size_t step_back = address % 2 == 0 ? 1 : 0;
    mremap(reinterpret_cast<void*>(address - step_back), size + step_back, size + step_back, 0);
}

}  // namespace

void* Region::descriptor_of(const btl::Region* region) noexcept {
    return region != nullptr ? static_cast<const Region*>(region)->descriptor : nullptr;
}

RemoteKey::~RemoteKey() {
    if (mapped_in != nullptr) fi_mr_unmap_key(mapped_in, key);
}

MemoryRegistry::MemoryRegistry(Provider provider, const fi_domain_attr& attributes,
                               fid_domain* domain, fid_ep* endpoint)
    : provider_(std::move(provider)),
      domain_(domain),
      endpoint_(endpoint),
      modes_(attributes.mr_mode),
      key_size_(attributes.mr_key_size) {}

Ref<Region> MemoryRegistry::register_memory(std::byte* start, std::size_t size, Access access) {
    Ref<Region> region = register_range(start, size, rights_for(access));
    if (access == Access::remote) region->key = pack_key(*region);
    return region;
}

Ref<Region> MemoryRegistry::register_range(std::byte* start, std::size_t size,
                                           std::uint64_t rights) {
    auto region = make<Region>();
    region->start = start;
    region->size = size;
    const bool remote = (rights & remote_rights) != 0;
    if (size == 0 || !(remote || demands(FI_MR_LOCAL) || provider_.registers_implicitly()))
        return region;
    if (!provider_.in_software()) evict_from_caches(start, size);
    // A key in the cache would stay open after its region has gone.
    const std::uint64_t flags = provider_.kind == Provider::Kind::verbs ? verbs_uncached : 0;

    const bool short_keys = key_size_ != 0 && key_size_ < sizeof(std::uint64_t);
    const std::size_t unused_bits = short_keys ? 64 - 8 * key_size_ : 0;
    region->handle = open_handle<fid_mr>(concat("fi_mr_reg of ", size, " bytes"), [&](auto out) {
        int result = -FI_ENOKEY;  // the key is taken
        for (int attempt = 0; attempt < 64 && result == -FI_ENOKEY; ++attempt) {
            const std::uint64_t key = demands(FI_MR_PROV_KEY) ? 0 : random_word() >> unused_bits;
            result = fi_mr_reg(domain_, start, size, rights, 0, key, flags, out, nullptr);
        }
        return result;
    });
    fid_mr* handle = region->handle.get();
    // FI_MR_RMA_EVENT and FI_MR_MMU_NOTIFY ask nothing of us: we bind no counters, and the pages
    // under a region never change.
    // cxi binds only for remote access. Bound buffers would keep the endpoint from closing first.
    if (demands(FI_MR_ENDPOINT) && (remote || provider_.kind != Provider::Kind::cxi)) {
        check(fi_mr_bind(handle, &endpoint_->fid, 0), "fi_mr_bind");
        check(fi_mr_enable(handle), "fi_mr_enable");
    }
    region->descriptor = fi_mr_desc(handle);
    return region;
}

Bytes MemoryRegistry::pack_key(const Region& region) const {
    Extent extent{demands(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uintptr_t>(region.start) : 0,
                  region.size};
    Bytes packed(sizeof extent + std::max(key_size_, sizeof(std::uint64_t)));
    std::byte* key = packed.data() + sizeof extent;
    if (region.handle && demands(FI_MR_RAW)) {
        std::size_t size = packed.size() - sizeof extent;
        check(fi_mr_raw_attr(region.handle.get(), &extent.base,
                             reinterpret_cast<std::uint8_t*>(key), &size, 0),
              "fi_mr_raw_attr");
        packed.resize(sizeof extent + size);
    } else if (region.handle) {
        store(key, fi_mr_key(region.handle.get()));
    }
    store(packed.data(), extent);
    return packed;
}

Ref<RemoteKey> MemoryRegistry::import_key(ByteView packed) {
    if (packed.size() < sizeof(Extent) + (demands(FI_MR_RAW) ? 1 : sizeof(std::uint64_t))) {
        fail(Status::bad_argument, "a peer's key of ", packed.size(), " bytes is not one of ofi's");
    }
    const auto extent = load<Extent>(packed.data());
    Bytes key(packed.begin() + sizeof extent, packed.end());

    auto imported = make<RemoteKey>();
    imported->base = extent.base;
    imported->size = extent.size;
    if (!demands(FI_MR_RAW)) {
        imported->key = load<std::uint64_t>(key.data());
    } else if (extent.size != 0) {
        check(fi_mr_map_raw(domain_, extent.base, reinterpret_cast<std::uint8_t*>(key.data()),
                            key.size(), &imported->key, 0),
              "fi_mr_map_raw");
        imported->mapped_in = domain_;
    }
    return imported;
}

PayloadSource::Chunk MemoryRegistry::acquire(std::size_t size) {
    // Mapped afresh, so that the part of a buffer that short messages never reach costs nothing.
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        fail(Status::no_memory, "can't map ", size, " bytes of buffers: ", errno_text(errno));
    }
    auto* data = static_cast<std::byte*>(pages);
    try {
        return {data, size,
                register_range(data, size, FI_SEND | FI_RECV | FI_READ | FI_WRITE).detach()};
    } catch (...) {
        munmap(pages, size);
        throw;
    }
}

void MemoryRegistry::release(const Chunk& chunk) noexcept {
    static_cast<Region*>(chunk.registration)->release();
    munmap(chunk.data, chunk.size);
}

}  // namespace farside::btl::ofi
