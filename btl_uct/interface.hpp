#pragma once

#include "btl_uct/address.hpp"
#include "btl_uct/domain.hpp"
#include "btl_uct/receive_queue.hpp"

namespace farside::btl::uct {

/// A UCT interface with a worker of its own. Nothing that UCT calls back goes further than
/// recording what happened, so poll() and every post are safe wherever they are called from.
class Interface {
public:
    class EventHandler {
    public:
        /// Called from poll() or from a post.
        virtual void on_endpoint_error(uct_ep_h endpoint, ucs_status_t code) noexcept = 0;
        /// Called on UCX's own thread, by an armed interface that has no descriptor.
        virtual void on_event() noexcept {}

    protected:
        ~EventHandler() = default;
    };

    /// Without a handler the interface is good only for its attributes.
    Interface(const Domain& domain, const Transport& transport, const std::string& device,
              EventHandler* handler);

    [[nodiscard]] uct_iface_h get() const noexcept { return handle_.get(); }
    [[nodiscard]] const uct_iface_attr_t& attributes() const noexcept { return attributes_; }
    [[nodiscard]] bool offers(std::uint64_t flags) const noexcept {
        return (attributes_.cap.flags & flags) == flags;
    }
    [[nodiscard]] ReceiveQueue& receives() noexcept { return receives_; }
    [[nodiscard]] const ReceiveQueue& receives() const noexcept { return receives_; }

    [[nodiscard]] InterfaceAddress address() const noexcept { return {device_address_, address_}; }
    [[nodiscard]] bool reaches(const InterfaceAddress& peer) const noexcept;
    /// Makes an endpoint to `peer`'s interface or, with no peer, one that is yet to be connected.
    ucs_status_t create_endpoint(const InterfaceAddress* peer,
                                 EndpointHandle& endpoint) const noexcept;

    unsigned poll() noexcept { return uct_worker_progress(worker_.get()); }
    /// False if one of `events` is already there.
    [[nodiscard]] bool arm(unsigned events) const noexcept {
        return uct_iface_event_arm(get(), events) == UCS_OK;
    }
    /// -1 if there is none.
    [[nodiscard]] int descriptor() const;

private:
    void listen();

    Handle<ucs_async_context_t, ucs_async_context_destroy> async_;
    Handle<uct_worker, uct_worker_destroy> worker_;
    Handle<uct_iface, uct_iface_close> handle_;
    ReceiveQueue receives_;
    uct_iface_attr_t attributes_{};
    Bytes device_address_;
    Bytes address_;
};

/// The device address as UCT's functions take it.
inline const uct_device_addr_t* device_address(const InterfaceAddress& address) noexcept {
    return reinterpret_cast<const uct_device_addr_t*>(address.device.data());
}

}  // namespace farside::btl::uct
