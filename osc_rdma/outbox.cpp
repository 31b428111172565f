#include "osc_rdma/outbox.hpp"

namespace farside::osc {

Link* Outbox::retry() noexcept {
    Link* hopeless = nullptr;
    const btl::Port* exhausted = nullptr;
    std::erase_if(waiting_, [&](const Waiting& waiting) {
        Link& link = *waiting.link;
        if (&link.port() == exhausted) return false;
        try {
            btl::Fragment* fragment = link.port().allocate(link.peer(), waiting.message.size());
            if (fragment) {
                std::memcpy(fragment->payload, waiting.message.data(), waiting.message.size());
                post(link, *fragment, waiting.message.size());
                return true;
            }
        } catch (const std::exception&) {
            hopeless = &link;
        }
        exhausted = &link.port();
        return false;
    });
    return hopeless;
}

void Outbox::drop_messages_to(const Process& process) noexcept {
    std::erase_if(waiting_,
                  [&](const Waiting& waiting) { return &waiting.link->process() == &process; });
}

}  // namespace farside::osc
