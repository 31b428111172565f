#include "btl_uct/interface.hpp"

#include "mca/envelope.hpp"

namespace farside::btl::uct {
namespace {

const uct_iface_addr_t* interface_address(const InterfaceAddress& address) noexcept {
    if (address.interface.empty()) return nullptr;
    return reinterpret_cast<const uct_iface_addr_t*>(address.interface.data());
}

void set_handlers(uct_iface_params_t& request, Interface::EventHandler& handler) {
    request.field_mask |= UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER_FLAGS;
    request.err_handler_arg = &handler;
    request.err_handler = [](void* argument, uct_ep_h endpoint, ucs_status_t code) {
        static_cast<Interface::EventHandler*>(argument)->on_endpoint_error(endpoint, code);
        return UCS_OK;
    };
    request.field_mask |=
        UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_CB | UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_ARG;
    request.async_event_arg = &handler;
    request.async_event_cb = [](void* argument, unsigned /*flags*/) {
        static_cast<Interface::EventHandler*>(argument)->on_event();
    };
}

}  // namespace

Interface::Interface(const Domain& domain, const Transport& transport, const std::string& device,
                     EventHandler* handler) {
    // A mutex, because UCX's thread shares its core with the rank that would be spinning for it.
    ucs_async_context_t* async = nullptr;
    check(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &async), "start UCX's thread");
    async_.reset(async);
    uct_worker_h worker = nullptr;
    check(uct_worker_create(async, UCS_THREAD_MODE_SERIALIZED, &worker), "create a UCT worker");
    worker_.reset(worker);

    uct_iface_config_t* settings = nullptr;
    check(uct_md_iface_config_read(domain.get(), transport.name, nullptr, nullptr, &settings),
          "read UCX's settings for ", transport.name);
    const Handle<uct_iface_config_t, uct_config_release> config(settings);
    configure(transport, settings);

    uct_iface_params_t request{};
    request.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                         UCT_IFACE_PARAM_FIELD_RX_HEADROOM | UCT_IFACE_PARAM_FIELD_CPU_MASK |
                         UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT;
    request.open_mode = UCT_IFACE_OPEN_MODE_DEVICE;
    request.mode.device.tl_name = transport.name;
    request.mode.device.dev_name = device.c_str();
    request.am_alignment = alignof(Envelope);
    if (handler) set_handlers(request, *handler);

    uct_iface_h opened = nullptr;
    check(uct_iface_open(domain.get(), worker, &request, settings, &opened), "open ",
          transport.name, "/", device);
    handle_.reset(opened);
    check(uct_iface_query(opened, &attributes_), "query ", transport.name, "/", device);
    if (handler) listen();
}

void Interface::listen() {
    device_address_.resize(attributes_.device_addr_len);
    check(uct_iface_get_device_address(
              get(), reinterpret_cast<uct_device_addr_t*>(device_address_.data())),
          "get a device's address");
    address_.resize(attributes_.iface_addr_len);
    if (!address_.empty()) {
        check(uct_iface_get_address(get(), reinterpret_cast<uct_iface_addr_t*>(address_.data())),
              "get an interface's address");
    }
    if (offers(UCT_IFACE_FLAG_AM_BCOPY)) {
        check(uct_iface_set_am_handler(get(), ReceiveQueue::message_id, ReceiveQueue::receive,
                                       &receives_, 0),
              "receive messages");
    }
    uct_iface_progress_enable(get(), UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

bool Interface::reaches(const InterfaceAddress& peer) const noexcept {
    return peer.interface.empty() == address_.empty() &&
           uct_iface_is_reachable(get(), device_address(peer), interface_address(peer)) != 0;
}

ucs_status_t Interface::create_endpoint(const InterfaceAddress* peer,
                                        EndpointHandle& endpoint) const noexcept {
    uct_ep_params_t request{};
    request.field_mask = UCT_EP_PARAM_FIELD_IFACE;
    request.iface = get();
    if (peer) {
        request.field_mask |= UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
        request.dev_addr = device_address(*peer);
        request.iface_addr = interface_address(*peer);
    }
    uct_ep_h created = nullptr;
    const ucs_status_t code = uct_ep_create(&request, &created);
    if (code == UCS_OK) endpoint.reset(created);
    return code;
}

int Interface::descriptor() const {
    int number = -1;
    if (attributes_.cap.event_flags & UCT_IFACE_FLAG_EVENT_FD) {
        check(uct_iface_event_fd_get(get(), &number), "get an interface's descriptor");
    }
    return number;
}

}  // namespace farside::btl::uct
