#include "osc_rdma/outbox.hpp"

namespace farside::osc {

bool Draft::widen(std::size_t more, std::size_t most) {
    const std::size_t used = size() - header_size;
    if (room() >= more || used + room() >= most) return room() >= more;
    Draft wider;
    wider.open(*link_, std::min(std::max(used + more, 4 * used), most), most);
    std::memcpy(wider.claim(used), start_ + header_size, used);
    std::swap(next_, wider.next_);
    std::swap(end_, wider.end_);
    std::swap(start_, wider.start_);
    std::swap(fragment_, wider.fragment_);
    std::swap(spare_, wider.spare_);
    return room() >= more;
}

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
