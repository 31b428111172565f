// The traffic on a connection: messages and their credits, and transfers.

#include "btl_verbs/connection/connection.hpp"

#include <algorithm>

#include "opal/log.hpp"
#include "opal/system.hpp"

namespace farside::btl::verbs {

Connection::Connection(SharedState& shared, ConnectionListener& listener, const Address& peer,
                       MessageCounts& counts)
    : shared_(shared),
      listener_(listener),
      counts_(counts),
      peers_secret_(peer.secret),
      last_use_(++shared.uses),
      first_packet_(random_word() & 0xFFFFFFU),
      flags_(take_block(shared.ring_flags)) {
    new (flags_->data) RingFlags;
    shared.controls.prime();
    shared.puts.prime();
    shared.gets.prime();
    shared.atomics.prime();

    bool takes_all = (shared.address.one_queue_pair | peer.one_queue_pair) == 0;
    for (std::size_t index = 0; index < size_classes; ++index)
        takes_all = takes_all && shared.pairs.can_take(index);
    for (std::size_t index = takes_all ? 0 : rdma_queue; index < queue_pairs; ++index) {
        queues_[index] = shared.pairs.take(index);
        queues_[index]->assign(*this, *flags_);
    }
}

Connection::~Connection() {
    for (const auto& queue : queues_) {
        if (queue) shared_.by_queue_number.erase(queue->number());
    }
    for (std::size_t size_class = 0; size_class < size_classes; ++size_class) {
        shared_.receives[size_class].unreserve(reserved_buffers_[size_class]);
    }
    std::erase(shared_.with_ring, this);
}

void Connection::describe(Handshake& handshake) const noexcept {
    handshake.flags = flags_->span;
    handshake.first_packet = first_packet_;
    handshake.credits = shared_.settings.window;
    handshake.credits[ring_credit] = 0;  // they come with the ring
    std::ranges::transform(queues_, handshake.queue_numbers.begin(),
                           [](const auto& queue) { return queue ? queue->number() : 0; });
}

void Connection::connect(const Handshake& peer) {
    for (std::size_t size_class = 0; size_class < size_classes; ++size_class) {
        if (peer.queue_numbers[small_class] == 0) queues_[size_class].reset();
        const std::size_t buffers = ReceiveQueue::buffers_per_connection(
            shared_.settings, size_class, has_one_queue_pair());
        shared_.receives[size_class].reserve(buffers);
        reserved_buffers_[size_class] = buffers;
    }
    for (std::size_t index = 0; index < queue_pairs; ++index) {
        if (!queues_[index]) continue;
        shared_.by_queue_number[queues_[index]->number()] = this;
        queues_[index]->connect(peer, index, first_packet_);
    }
    peers_flags_ = peer.flags;
    credits_ = peer.credits;
}

Posted Connection::send(SendFragment& fragment) noexcept {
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
          Envelope{peers_secret_, shared_.config.name, static_cast<std::uint32_t>(fragment.length),
                   fragment.tag});
    const std::size_t frame_size = frame_overhead + fragment.length;
    fragment.as_send.entry.length = static_cast<std::uint32_t>(frame_size);
    Request& request = by_ring ? ring_writer_->prepare(fragment, frame_size) : fragment.as_send;

    ++counts_.sent;
    count_post();
    const Posted posted = queue.post_frame(request, fragment, Purpose::message, false);
    if (posted == Posted::done) fragment.recycle();
    return posted;
}

template <class Item>
Item* Connection::take_for_transfer(Pool<Item>& pool) noexcept {
    Item* fragment = queues_[rdma_queue]->has_room() ? pool.get() : nullptr;
    if (fragment) count_post();
    return fragment;
}

void Connection::count_post() noexcept {
    ++shared_.unfinished;
    last_use_ = ++shared_.uses;
    has_posted_ = true;
}

Posted Connection::put(LocalSpan from, RemoteAddress to, Completion& done) noexcept {
    PutFragment* fragment = take_for_transfer(shared_.puts);
    if (!fragment) return Posted::try_again;
    QueuePair& queue = *queues_[rdma_queue];
    fragment->prepare(from, to, done);
    if (from.size <= shared_.settings.max_inline &&
        (shared_.batch.is_open() || from.size > queue.max_inline())) {
        fragment->copy(from);
    }
    queue.post_write(fragment->request, fragment, Purpose::transfer, from.awaited);
    return Posted::in_flight;
}

Posted Connection::get(LocalSpan to, RemoteAddress from, Completion& done) noexcept {
    GetFragment* fragment = take_for_transfer(shared_.gets);
    if (!fragment) return Posted::try_again;
    fragment->prepare(to, from, done);
    queues_[rdma_queue]->post_fetch(fragment->request, *fragment, Purpose::transfer);
    return Posted::in_flight;
}

Posted Connection::atomic(const Atomic& operation, RemoteAddress word, std::uint64_t& result,
                          Completion& done) noexcept {
    AtomicFragment* fragment = take_for_transfer(shared_.atomics);
    if (!fragment) return Posted::try_again;
    fragment->prepare(operation, word, result, done);
    queues_[rdma_queue]->post_fetch(fragment->request, *fragment, Purpose::transfer);
    return Posted::in_flight;
}

void Connection::keep_alive() noexcept {
    QueuePair& queue = *queues_[rdma_queue];
    if (queue.is_drained() && queue.has_room()) queue.confirm();
}

Failure Connection::on_retired(Purpose purpose, const Failure& failure) noexcept {
    --shared_.unfinished;
    return failure ? listener_.on_lost(purpose, failure) : failure;
}

void Connection::on_frame(std::size_t size_class, ByteView frame) noexcept {
    if (!has_received_) [[unlikely]] {
        has_received_ = true;
        listener_.on_first_frame();
    }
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
        ++counts_.received;
        last_use_ = ++shared_.uses;
        deliver(body, shared_.address.secret, *shared_.config.receiver);
        // Only now, or a reply from the receiver would return a buffer that is still in use.
        ++owed_[credit];
        if (owes_control_frame()) listener_.defer_work();
    } else if (header.kind == Header::Kind::ring_offer && body.size() == sizeof(RemoteSpan) &&
               !ring_writer_) {
        auto& flags = *std::launder(reinterpret_cast<RingFlags*>(flags_->data));
        ring_writer_.emplace(load<RemoteSpan>(body.data()), flags, peers_secret_);
        credits_[ring_credit] = static_cast<std::uint8_t>(ring_writer_->slots());
    } else if (header.kind == Header::Kind::fin && body.size() >= sizeof(std::uint64_t)) {
        peers_last_count_ = load<std::uint64_t>(body.data());
        listener_.defer_work();
    }
}

bool Connection::owes_control_frame() const noexcept {
    for (std::size_t index = 0; index < owed_.size(); ++index) {
        if (2 * owed_[index] >= shared_.settings.window[index]) return true;
    }
    return owes_ring_offer_;
}

void Connection::send_due_control_frame() noexcept {
    if (!owes_control_frame()) return;
    QueuePair& queue = queue_for(small_class);
    ControlFragment* fragment = queue.has_room() ? shared_.controls.get() : nullptr;
    if (!fragment) {
        listener_.defer_work();
        return;
    }
    Header header{.returned = std::exchange(owed_, {}), .kind = Header::Kind::credits};
    if (std::exchange(owes_ring_offer_, false)) {
        header.kind = Header::Kind::ring_offer;
        store(fragment->frame + sizeof header, ring_reader_->span());
    }
    store(fragment->frame, header);
    if (queue.post_frame(fragment->request, *fragment, Purpose::control, false) !=
        Posted::in_flight) {
        fragment->recycle();
    }
}

// A ring opens only on a message that came after the last prepare_to_sleep(). That message has
// signalled any sleeping thread, which will close the ring before it sleeps again.
void Connection::notice_small_message() noexcept {
    if (std::exchange(streak_sleep_, shared_.sleeps) != shared_.sleeps) streak_ = 0;
    if (++streak_ < shared_.settings.eager_threshold || !is_open()) return;
    streak_ = 0;
    if (ring_reader_) {
        ring_reader_->reopen();
        return;
    }
    if (shared_.with_ring.size() == shared_.settings.eager_peers) return;
    try {
        ring_reader_ =
            std::make_unique<RingReader>(take_block(shared_.rings), *flags_, peers_flags_,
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
    if (is_open()) ring_reader_->close();
    return ring_reader_->is_closed() ? Sleep::until_woken : Sleep::briefly;
}

}  // namespace farside::btl::verbs
