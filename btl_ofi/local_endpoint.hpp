#pragma once

#include "btl_ofi/library.hpp"
#include "btl_ofi/provider.hpp"

namespace farside::btl::ofi {

/// An enabled endpoint, and the objects of the library's that it needs. Each context has a domain
/// to itself, so the library needs no locks between contexts.
class LocalEndpoint {
public:
    /// Needs a SetupScope. With multi-receive, a buffer is released once `longest_message` no
    /// longer fits.
    LocalEndpoint(const fi_info& info, const Provider& provider, std::size_t longest_message);

    [[nodiscard]] const fi_info& info() const noexcept { return *info_; }
    [[nodiscard]] fid_domain* domain() const noexcept { return domain_.get(); }
    [[nodiscard]] fid_cq* queue() const noexcept { return queue_.get(); }
    [[nodiscard]] fid_ep* endpoint() const noexcept { return endpoint_.get(); }

    [[nodiscard]] Bytes name() const;
    /// Enters a peer's name() in the address vector.
    fi_addr_t insert(ByteView name);

    [[nodiscard]] Sleep prepare_to_sleep() noexcept;
    [[nodiscard]] int wait_descriptor() const noexcept { return wait_descriptor_; }

    /// Closes the endpoint, so that the library lets go of every buffer. A provider that binds
    /// regions to it may refuse; then it is closed with this object, after them, and this is false.
    bool close() noexcept;

private:
    void configure_cxi_domain();
    void open_queue(const Provider& provider);
    void enable(const Provider& provider, std::size_t longest_message);

    Handle<fi_info> info_;
    Handle<fid_fabric> fabric_;
    Handle<fid_domain> domain_;
    Handle<fid_wait> wait_set_;
    Handle<fid_cq> queue_;
    Handle<fid_av> addresses_;
    Handle<fid_ep> endpoint_;
    int wait_descriptor_ = -1;
};

}  // namespace farside::btl::ofi
