#include "btl_uct/inbox.hpp"

#include "mca/envelope.hpp"

namespace farside::btl::uct {

ucs_status_t Inbox::receive(void* inbox, void* data, std::size_t size, unsigned flags) noexcept {
    auto& self = *static_cast<Inbox*>(inbox);
    if (size < sizeof(Envelope)) return UCS_OK;
    try {
        const bool aligned = reinterpret_cast<std::uintptr_t>(data) % alignof(Envelope) == 0;
        if (aligned && (flags & UCT_CB_PARAM_FLAG_DESC)) {
            self.arrivals_.push_back({static_cast<std::byte*>(data), 0, size});
            return UCS_INPROGRESS;
        }
        self.copy(data, size);
    } catch (const std::bad_alloc&) {
        self.overflowed_ = true;
    }
    return UCS_OK;
}

void Inbox::copy(const void* data, std::size_t size) {
    const std::size_t end = copied_ + round_up(size, alignof(Envelope));
    if (end > copies_.size()) copies_.resize(end);
    std::memcpy(&copies_[copied_], data, size);
    arrivals_.push_back({nullptr, copied_, size});
    copied_ = end;
}

unsigned Inbox::deliver(std::uint64_t secret, Receiver& receiver) noexcept {
    unsigned delivered = 0;
    for (const Arrival& arrival : arrivals_) {
        const std::byte* data = arrival.kept ? arrival.kept : &copies_[arrival.offset];
        if (btl::deliver({data, arrival.size}, secret, receiver)) ++delivered;
    }
    clear();
    return delivered;
}

void Inbox::clear() noexcept {
    for (const Arrival& arrival : arrivals_) {
        if (arrival.kept) uct_iface_release_desc(arrival.kept);
    }
    arrivals_.clear();
    copied_ = 0;
}

}  // namespace farside::btl::uct
