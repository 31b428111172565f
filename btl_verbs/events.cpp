#include "btl_verbs/events.hpp"

#include <fcntl.h>

#include "opal/log.hpp"
#include "opal/topology.hpp"

namespace farside::btl::verbs {

void watch_events(ibv_context& adapter) {
    if (fcntl(adapter.async_fd, F_SETFL, O_NONBLOCK) != 0) fail_to("watch its events", errno);
}

void report_events(ibv_context& adapter) noexcept {
    for (ibv_async_event event{}; ibv_get_async_event(&adapter, &event) == 0;) {
        ibv_ack_async_event(&event);
        attempt([&] {
            const std::string text =
                concat("verbs: ", ibv_get_device_name(adapter.device), " on ", host_name(),
                       " reports: ", ibv_event_type_str(event.event_type));
            switch (event.event_type) {
                case IBV_EVENT_PORT_ERR:
                    return warn(concat(text, ". Port ", event.element.port_num,
                                       " is down; check its cable and switch."));
                case IBV_EVENT_DEVICE_FATAL:
                case IBV_EVENT_CQ_ERR:
                case IBV_EVENT_SRQ_ERR:
                    return warn(text +
                                ". Nothing more will pass through it; \"dmesg\" may say why.");
                default: return explain(Topic::btl, text);  // a queue pair's errors reach its work
            }
        });
    }
}

}  // namespace farside::btl::verbs
