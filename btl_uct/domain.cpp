#include "btl_uct/domain.hpp"

#include <algorithm>
#include <new>

#include "btl_uct/log_filter.hpp"

namespace farside::btl::uct {
namespace {

constexpr std::align_val_t chunk_alignment{4096};

unsigned access_flags(Access access) {
    switch (access) {
        case Access::local_read: return UCT_MD_MEM_ACCESS_LOCAL_READ;
        case Access::local_write:
            return UCT_MD_MEM_ACCESS_LOCAL_READ | UCT_MD_MEM_ACCESS_LOCAL_WRITE;
        case Access::remote: break;
    }
    return UCT_MD_MEM_ACCESS_ALL;
}

[[noreturn]] void fail_to_register(const std::string& domain, std::size_t size, ucs_status_t code) {
    fail(Status::no_memory, "cannot register ", size, " bytes with ", domain, ": ",
         ucs_status_string(code),
         ". The memory must be writable, and within the locked-memory limit (ulimit -l)");
}

}  // namespace

Region::~Region() {
    if (allocation_) {
        uct_mem_free(&*allocation_);
    } else if (handle_) {
        uct_md_mem_dereg(domain_, handle_);
    }
}

RemoteKey::RemoteKey(uct_component_h component, Extent extent, ByteView packed) : extent_(extent) {
    if (packed.empty()) return;
    check(uct_rkey_unpack(component, packed.data(), &bundle_), "open a peer's memory");
    unpacked_by_ = component;
}

RemoteKey::~RemoteKey() {
    if (unpacked_by_) uct_rkey_release(unpacked_by_, &bundle_);
}

Domain::Domain(const Resource& resource) : component_(resource.component), name_(resource.domain) {
    uct_md_config_t* settings = nullptr;
    check(uct_md_config_read(component_, nullptr, nullptr, &settings), "read UCX's settings for ",
          name_);
    const Handle<uct_md_config_t, uct_config_release> config(settings);
    configure(*resource.transport, settings);

    uct_md_h opened = nullptr;
    check(uct_md_open(component_, name_.c_str(), settings, &opened), "open ", name_);
    handle_.reset(opened);
    check(uct_md_query(opened, &attributes_), "query ", name_);
}

std::vector<std::string> Domain::devices(const Transport& transport) const {
    uct_tl_resource_desc_t* list = nullptr;
    unsigned count = 0;
    check(uct_md_query_tl_resources(get(), &list, &count), "list the devices of ", name_);
    const Handle<uct_tl_resource_desc_t, uct_release_tl_resource_list> owner(list);

    std::vector<std::string> names;
    for (const uct_tl_resource_desc_t& entry : std::span(list, count)) {
        if (std::string_view(entry.tl_name) == transport.name) names.emplace_back(entry.dev_name);
    }
    std::sort(names.begin(), names.end());
    return names;
}

Ref<Region> Domain::register_memory(std::byte* start, std::size_t size, Access access) {
    const bool remote = access == Access::remote;
    if (remote && !exposes_any_memory()) {
        fail(Status::unsupported, name_, " can share only memory that it has allocated itself");
    }
    auto region = make<Region>(get());
    region->start = start;
    region->size = size;
    if (size > 0 && (remote ? compat::needs_handles(attributes_) : needs_local_handles())) {
        const ucs_status_t code =
            register_range(start, size, access_flags(access), region->handle_);
        // UCX asks the kernel for write access whatever we say, which constants don't allow.
        // Without a handle, a put copies them through UCX's own buffers.
        if (code != UCS_OK && access != Access::local_read) fail_to_register(name_, size, code);
    }
    if (remote) pack_key(*region);
    return region;
}

Ref<Region> Domain::allocate_region(std::size_t size) {
    uct_md_h domain = get();
    uct_mem_alloc_params_t request{};
    request.field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS | UCT_MEM_ALLOC_PARAM_FIELD_MDS |
                         UCT_MEM_ALLOC_PARAM_FIELD_NAME;
    request.flags = UCT_MD_MEM_ACCESS_ALL;
    request.mds.mds = &domain;
    request.mds.count = 1;
    request.name = "farside";
    const uct_alloc_method_t method = UCT_ALLOC_METHOD_MD;

    auto region = make<Region>(domain);
    uct_allocated_memory_t memory{};
    check(uct_mem_alloc(std::max<std::size_t>(size, 1), &method, 1, &request, &memory), "allocate ",
          size, " bytes of ", name_, " shared memory");
    region->allocation_ = memory;
    region->handle_ = memory.memh;
    region->start = static_cast<std::byte*>(memory.address);
    region->size = size;
    pack_key(*region);
    return region;
}

void Domain::pack_key(Region& region) const {
    const std::size_t packed_size = region.size > 0 ? attributes_.rkey_packed_size : 0;
    region.key.resize(sizeof(Extent) + packed_size);
    store(region.key.data(), Extent{reinterpret_cast<std::uintptr_t>(region.start), region.size});
    if (packed_size > 0) {
        check(uct_md_mkey_pack(get(), region.handle_, &region.key[sizeof(Extent)]),
              "make a key on ", name_);
    }
}

Ref<RemoteKey> Domain::import_key(ByteView key) const {
    if (key.size() >= sizeof(Extent)) {
        const auto extent = load<Extent>(key.data());
        const ByteView packed = key.subspan(sizeof extent);
        if (packed.size() == (extent.size > 0 ? attributes_.rkey_packed_size : 0)) {
            return make<RemoteKey>(component_, extent, packed);
        }
    }
    fail(Status::bad_argument, "a key of ", key.size(), " bytes is not one of ", name_,
         "'s; all ranks must run the same versions of Farside and UCX");
}

PayloadSource::Chunk Domain::acquire(std::size_t size) {
    Chunk chunk{static_cast<std::byte*>(operator new(size, chunk_alignment)), size, nullptr};
    if (needs_local_handles()) {
        const ucs_status_t code =
            register_range(chunk.data, size, access_flags(Access::local_read), chunk.registration);
        if (code != UCS_OK) {
            release(chunk);
            fail_to_register(name_, size, code);
        }
    }
    return chunk;
}

void Domain::release(const Chunk& chunk) noexcept {
    if (chunk.registration) uct_md_mem_dereg(get(), chunk.registration);
    operator delete(chunk.data, chunk_alignment);
}

ucs_status_t Domain::register_range(std::byte* start, std::size_t size, unsigned access,
                                    uct_mem_h& handle) const {
    const LogFilter filter;
    uct_mem_h registered = UCT_MEM_HANDLE_NULL;
    const ucs_status_t code = uct_md_mem_reg(get(), start, size, access, &registered);
    if (code == UCS_OK) handle = registered;
    return code;
}

}  // namespace farside::btl::uct
