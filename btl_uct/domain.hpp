#pragma once

#include <optional>
#include <vector>

#include "btl_uct/handles.hpp"
#include "btl_uct/transport.hpp"

namespace farside::btl::uct {

class Domain;

/// The memory that a key opens. It stands before UCX's own key.
struct Extent {
    std::uint64_t base;
    std::uint64_t size;
};

class Region final : public btl::Region {
    OBJ_CLASS(Region, btl::Region);
    friend class Domain;

public:
    explicit Region(uct_md_h domain) noexcept : domain_(domain) {}
    ~Region() override;

    /// Null where the domain needs none, and for a source that it could not register.
    [[nodiscard]] uct_mem_h handle() const noexcept { return handle_; }

private:
    uct_md_h domain_;
    uct_mem_h handle_ = UCT_MEM_HANDLE_NULL;
    std::optional<uct_allocated_memory_t> allocation_;
};

class RemoteKey final : public btl::RemoteKey {
    OBJ_CLASS(RemoteKey, btl::RemoteKey);

public:
    /// `packed` is empty where the domain has no keys.
    RemoteKey(uct_component_h component, Extent extent, ByteView packed);
    ~RemoteKey() override;

    [[nodiscard]] bool holds(std::uint64_t offset, std::size_t size) const noexcept {
        return offset <= extent_.size && size <= extent_.size - offset;
    }
    [[nodiscard]] std::uint64_t address(std::uint64_t offset) const noexcept {
        return extent_.base + offset;
    }
    [[nodiscard]] uct_rkey_t get() const noexcept { return bundle_.rkey; }

private:
    Extent extent_;
    uct_component_h unpacked_by_ = nullptr;
    uct_rkey_bundle_t bundle_{UCT_INVALID_RKEY, nullptr, nullptr};
};

/// A UCT memory domain. Each context has its own, so that contexts share no state and no keys.
class Domain final : public PayloadSource {
public:
    /// Ignores the resource's device.
    explicit Domain(const Resource& resource);

    [[nodiscard]] uct_md_h get() const noexcept { return handle_.get(); }
    /// The devices on which this domain offers `transport`.
    [[nodiscard]] std::vector<std::string> devices(const Transport& transport) const;

    /// Whether peers can be given access to memory that the domain didn't allocate.
    [[nodiscard]] bool exposes_any_memory() const noexcept {
        return !compat::needs_handles(attributes_) || (attributes_.cap.flags & UCT_MD_FLAG_REG);
    }
    /// Whether zero-copy operations need a handle for their local memory.
    [[nodiscard]] bool needs_local_handles() const noexcept {
        return (attributes_.cap.flags & UCT_MD_FLAG_NEED_MEMH) != 0;
    }

    Ref<Region> register_memory(std::byte* start, std::size_t size, Access access);
    Ref<Region> allocate_region(std::size_t size);
    [[nodiscard]] Ref<RemoteKey> import_key(ByteView key) const;

    /// A chunk's registration is its `uct_mem_h`.
    Chunk acquire(std::size_t size) override;
    void release(const Chunk& chunk) noexcept override;

private:
    ucs_status_t register_range(std::byte* start, std::size_t size, unsigned access,
                                uct_mem_h& handle) const;
    void pack_key(Region& region) const;

    uct_component_h component_;
    std::string name_;
    Handle<uct_md, uct_md_close> handle_;
    uct_md_attr_t attributes_{};
};

}  // namespace farside::btl::uct
