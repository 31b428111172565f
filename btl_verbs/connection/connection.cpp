// The traffic on a connection: messages and their credits, and transfers.

#include "btl_verbs/connection/connection.hpp"

#include <type_traits>

#include "opal/log.hpp"

namespace farside::btl::verbs {

Posted Connection::send(SendFragment& fragment) noexcept {
    if (!is_usable()) [[unlikely]]
        return refusal();
    const std::size_t size_class = shared_.settings.class_of(fragment.length);
    QueuePair& queue = queue_for(size_class);
    if (!queue.has_room()) return Posted::try_again;
    const bool by_ring = size_class == small_class && ring_writer_ && credits_[ring_credit] > 0 &&
                         ring_writer_->claim();
    std::uint8_t& credit = credits_[by_ring ? ring_credit : size_class];
    if (credit == 0) return Posted::try_again;
    --credit;

    store(fragment.frame(), Header{.returned = std::exchange(owed_, {})});
    store(fragment.frame() + sizeof(Header),
          Envelope{peer_.secret, shared_.config.name, static_cast<std::uint32_t>(fragment.length),
                   fragment.tag});
    const std::size_t frame_size = frame_overhead + fragment.length;
    fragment.as_send.entry.length = static_cast<std::uint32_t>(frame_size);
    Request& request = by_ring ? ring_writer_->prepare(fragment, frame_size) : fragment.as_send;

    const Posted posted = queue.post_frame(request, fragment, Purpose::message);
    if (posted == Posted::done) fragment.recycle();
    if (posted != Posted::failed) ++messages_sent_;
    return account_for(posted);
}

template <class Item, class... Arguments>
Posted Connection::transfer(Pool<Item>& pool, Arguments&&... arguments) noexcept {
    if (!is_usable()) [[unlikely]]
        return refusal();
    QueuePair& queue = *queues_[rdma_queue];
    Item* fragment = queue.has_room() ? pool.get() : nullptr;
    if (!fragment) return Posted::try_again;
    fragment->prepare(std::forward<Arguments>(arguments)...);
    const Posted posted = std::is_same_v<Item, UserSendFragment>
                              ? queue.post_write(fragment->request, fragment, Purpose::transfer)
                              : queue.post_fetch(fragment->request, *fragment, Purpose::transfer);
    if (posted == Posted::failed) fragment->recycle();
    return account_for(posted);
}

Posted Connection::put(LocalSpan from, RemoteAddress to, Completion& done) noexcept {
    return transfer(shared_.user_sends, from, to, done);
}

Posted Connection::get(LocalSpan to, RemoteAddress from, Completion& done) noexcept {
    return transfer(shared_.user_receives, to, from, done);
}

Posted Connection::atomic(const Atomic& operation, RemoteAddress word, std::uint64_t& result,
                          Completion& done) noexcept {
    return transfer(shared_.atomics, operation, word, result, done);
}

Posted Connection::account_for(Posted posted) noexcept {
    if (posted == Posted::failed) [[unlikely]]
        return refusal();
    ++shared_.unfinished;
    return posted;
}

void Connection::on_frame(std::size_t size_class, ByteView frame) noexcept {
    // The peer sends only once it is connected; its handshake to that effect may have been lost.
    if (stage_ == Stage::listening) stage_ = Stage::connected;
    if (has_one_queue_pair()) {
        const std::size_t payload = std::max(frame.size(), frame_overhead) - frame_overhead;
        size_class =
            shared_.settings.class_of(std::min<std::size_t>(payload, shared_.settings.max_message));
    }
    if (size_class == small_class && frame.size() >= sizeof(Header) &&
        load<Header>(frame.data()).kind == Header::Kind::message) {
        notice_small_message();
    }
    accept(size_class, frame);
}

void Connection::accept(std::size_t credit, ByteView frame) noexcept {
    if (frame.size() < sizeof(Header)) return;
    const auto header = load<Header>(frame.data());
    const ByteView body = frame.subspan(sizeof header);
    for (std::size_t index = 0; index < credits_.size(); ++index) {
        credits_[index] += header.returned[index];
    }
    if (header.kind == Header::Kind::message) [[likely]] {
        ++messages_received_;
        deliver(body, shared_.address.secret, *shared_.config.receiver);
        // Only now, or a reply from the receiver would return a buffer that is still in use.
        ++owed_[credit];
        if (owes_control_frame()) defer_work();
    } else if (header.kind == Header::Kind::ring_offer && body.size() == sizeof(RemoteSpan) &&
               !ring_writer_) {
        auto& flags = *std::launder(reinterpret_cast<RingFlags*>(flags_->data));
        ring_writer_.emplace(load<RemoteSpan>(body.data()), flags, peer_.secret);
        credits_[ring_credit] = static_cast<std::uint8_t>(ring_writer_->slots());
    }
}

bool Connection::owes_control_frame() const noexcept {
    for (std::size_t index = 0; index < owed_.size(); ++index) {
        if (2 * owed_[index] >= shared_.settings.window[index]) return true;
    }
    return owes_ring_offer_;
}

void Connection::send_control_frame() noexcept {
    QueuePair& queue = queue_for(small_class);
    ControlFragment* fragment = queue.has_room() ? shared_.controls.get() : nullptr;
    if (!fragment) {
        defer_work();
        return;
    }
    Header header{.returned = std::exchange(owed_, {}), .kind = Header::Kind::credits};
    if (std::exchange(owes_ring_offer_, false)) {
        header.kind = Header::Kind::ring_offer;
        store(fragment->frame + sizeof header, ring_reader_->span());
    }
    store(fragment->frame, header);
    if (queue.post_frame(fragment->request, *fragment, Purpose::control) != Posted::in_flight) {
        fragment->recycle();
    }
}

// A ring opens only on a message that came after the last prepare_to_sleep(). That message has
// signalled any sleeping thread, which will close the ring before it sleeps again.
void Connection::notice_small_message() noexcept {
    if (std::exchange(streak_sleep_, shared_.sleeps) != shared_.sleeps) streak_ = 0;
    if (++streak_ < shared_.settings.eager_threshold || failure_) return;
    streak_ = 0;
    if (ring_reader_) {
        ring_reader_->reopen();
        return;
    }
    if (shared_.with_ring.size() == shared_.settings.eager_peers) return;
    try {
        const ExposedBlock* ring = shared_.rings.get();
        if (!ring) return;
        ring_reader_ = std::make_unique<RingReader>(*ring, *flags_, peers_flags_,
                                                    *queues_[rdma_queue], shared_.address.secret);
    } catch (const std::exception& error) {
        explain(Topic::btl, "verbs: a busy peer gets no eager ring: ", error.what());
        return;
    }
    explain(Topic::btl, "verbs: a busy peer gets an eager ring on ", shared_.device->name);
    shared_.with_ring.push_back(this);
    owes_ring_offer_ = true;
}

unsigned Connection::poll_ring() noexcept {
    unsigned frames = 0;
    for (; frames < shared_.settings.window[ring_credit]; ++frames) {
        const std::optional<ByteView> frame = ring_reader_->peek();
        if (!frame) break;
        ring_reader_->advance();
        accept(ring_credit, *frame);
    }
    return frames;
}

Sleep Connection::close_ring() noexcept {
    if (ring_reader_->peek()) return Sleep::not_now;
    if (!failure_) ring_reader_->close();
    return failure_ || ring_reader_->is_closed() ? Sleep::until_woken : Sleep::briefly;
}

}  // namespace farside::btl::verbs
