#pragma once

// Memory registration, in whichever modes the provider demands.

#include <cstdint>

#include "btl_ofi/provider.hpp"

namespace farside::btl::ofi {

class Region final : public btl::Region {
    OBJ_CLASS(Region, btl::Region);

public:
    /// What posts pass for memory in `region`, which may be null.
    static void* descriptor_of(const btl::Region* region) noexcept;

    Handle<fid_mr> handle;  ///< null for local memory that the provider needn't know
    void* descriptor = nullptr;
};

class RemoteKey final : public btl::RemoteKey {
    OBJ_CLASS(RemoteKey, btl::RemoteKey);

public:
    RemoteKey() = default;
    ~RemoteKey() override;

    std::uint64_t base = 0;  ///< what the provider calls the region's first byte
    std::uint64_t size = 0;
    std::uint64_t key = 0;
    fid_domain* mapped_in = nullptr;  ///< for a raw key
};

/// Registers memory with one domain. As a PayloadSource it supplies our own buffers, and a chunk's
/// `registration` is a Region.
class MemoryRegistry final : public PayloadSource {
public:
    MemoryRegistry(Provider provider, const fi_domain_attr& attributes, fid_domain* domain,
                   fid_ep* endpoint);

    Ref<Region> register_memory(std::byte* start, std::size_t size, Access access);
    Ref<RemoteKey> import_key(ByteView packed);

    Chunk acquire(std::size_t size) override;
    void release(const Chunk& chunk) noexcept override;

private:
    [[nodiscard]] bool demands(int mode) const noexcept { return (modes_ & mode) != 0; }
    Ref<Region> register_range(std::byte* start, std::size_t size, std::uint64_t rights);
    [[nodiscard]] Bytes pack_key(const Region& region) const;

    Provider provider_;
    fid_domain* domain_;
    fid_ep* endpoint_;
    int modes_;
    std::size_t key_size_;
};

}  // namespace farside::btl::ofi
