#include "btl_uct/receive_queue.hpp"

#include "mca/envelope.hpp"

namespace farside::btl::uct {

ucs_status_t ReceiveQueue::receive(void* receives, void* data, std::size_t size,
                                   unsigned flags) noexcept {
    auto& self = *static_cast<ReceiveQueue*>(receives);
    if (size < sizeof(Envelope)) return UCS_OK;
    try {
        const bool aligned = reinterpret_cast<std::uintptr_t>(data) % alignof(Envelope) == 0;
        if (aligned && (flags & UCT_CB_PARAM_FLAG_DESC)) {
            self.messages_.push_back({static_cast<std::byte*>(data), 0, size});
            return UCS_INPROGRESS;
        }
        self.copy(data, size);
    } catch (const std::bad_alloc&) {
        self.overflowed_ = true;
    }
    return UCS_OK;
}

void ReceiveQueue::copy(const void* data, std::size_t size) {
    const std::size_t end = copied_ + round_up(size, alignof(Envelope));
    if (end > copies_.size()) copies_.resize(end);
    std::memcpy(&copies_[copied_], data, size);
    messages_.push_back({nullptr, copied_, size});
    copied_ = end;
}

unsigned ReceiveQueue::deliver(std::uint64_t secret, Receiver& receiver) noexcept {
    unsigned delivered = 0;
    for (const Message& message : messages_) {
        const std::byte* data = message.kept ? message.kept : &copies_[message.offset];
        if (btl::deliver({data, message.size}, secret, receiver)) ++delivered;
    }
    clear();
    return delivered;
}

void ReceiveQueue::clear() noexcept {
    for (const Message& message : messages_) {
        if (message.kept) uct_iface_release_desc(message.kept);
    }
    messages_.clear();
    copied_ = 0;
}

}  // namespace farside::btl::uct
