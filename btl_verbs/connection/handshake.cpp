// How a connection begins and ends.
//
// Both ends do the same: whoever gets a handshake ties its queue pairs to the sender's, and answers
// unless the sender is connected already. So it doesn't matter who calls first, whether both do, or
// whether a context calls itself. An end that is waiting to post repeats its handshake.

#include <algorithm>
#include <cerrno>

#include "btl_verbs/connection/connection.hpp"
#include "btl_verbs/events.hpp"
#include "opal/log.hpp"
#include "opal/system.hpp"

namespace farside::btl::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::array<std::uint32_t, queue_pairs> queue_depths{64, 32, 16, 128};
constexpr std::uint32_t packet_number_mask = 0xFFFFFF;

constexpr Failure peer_left{Status::peer_failed, ECONNRESET, "the peer closed the connection"};
constexpr Failure no_answer{Status::unreachable, ETIMEDOUT,
                            "the peer did not answer within btl_verbs_connect_timeout"};

}  // namespace

template <class Step>
void Connection::set_up(Step step) noexcept {
    try {
        step();
    } catch (const Error& error) {
        // A Failure has no room for the cure.
        warn(concat("verbs: cannot connect ", shared_.device->name, " to a peer:\n", error.what()));
        on_broken({error.status(), 0, "the connection could not be set up"});
    } catch (const std::bad_alloc&) {
        on_broken({Status::no_memory, ENOMEM, "no memory for a connection"});
    }
}

void Connection::create_queues() {
    if (route_) return;
    const Device& device = *shared_.device;
    ibv_ah_attr route = device.route_to(peer_);
    route_ = own(ibv_create_ah(shared_.domain.get(), &route),
                 "find a route (btl_verbs_if_include and btl_verbs_gid_index choose the network)");

    shared_.controls.prime();
    shared_.user_sends.prime();
    shared_.user_receives.prime();
    shared_.atomics.prime();
    flags_ = shared_.ring_flags.get();
    if (!flags_) fail_to("register a flags", ENOMEM);
    new (flags_->data) RingFlags;
    first_packet_ = random_word() & packet_number_mask;

    ibv_srq* receives = nullptr;  // the RDMA queue gets the last
    for (std::size_t index = has_one_queue_pair() ? size_classes - 1 : 0; index < queue_pairs;
         ++index) {
        if (index < size_classes) receives = &shared_.receives[index].admit_peer();
        if (has_one_queue_pair() && index != rdma_queue) continue;
        const bool inlines = index == small_class || index == rdma_queue;
        const QueuePair::Shape shape{queue_depths[index], inlines ? shared_.settings.max_inline : 0,
                                     receives};
        queues_[index] =
            std::make_unique<QueuePair>(device, *shared_.domain, shared_.completions, shape,
                                        *flags_, static_cast<SendListener&>(*this));
        shared_.by_queue_number[queues_[index]->number()] = this;
    }
}

bool Connection::call() noexcept {
    wanted_ = true;
    if (failure_ || called_at_) return false;
    set_up([&] {
        explain(Topic::btl, "verbs: ", shared_.device->name, " calls queue pair ",
                peer_.datagram_queue, " of a peer, which answers when it makes progress");
        create_queues();
    });
    called_at_ = Clock::now();
    repeat_handshake();
    return false;
}

Posted Connection::refusal() noexcept {
    if (!failure_) return Posted::try_again;
    schedule_report();
    return Posted::failed;
}

void Connection::send_handshake() noexcept {
    if (!route_) return;
    Handshake handshake{.secret = peer_.secret,
                        .sender = shared_.address,
                        .flags = {},
                        .messages_received = messages_received_,
                        .first_packet = first_packet_,
                        .credits = shared_.settings.window,
                        .stage = stage_};
    handshake.credits[ring_credit] = 0;  // they come with the ring
    if (stage_ != Stage::closed) {
        handshake.flags = flags_->span;
        std::transform(queues_.begin(), queues_.end(), handshake.queue_numbers.begin(),
                       [](const auto& queue) { return queue ? queue->number() : 0; });
    }
    const int error = shared_.datagrams.send(*route_, peer_.datagram_queue, handshake);
    if (error != 0 && stage_ != Stage::closed) on_broken(failure_of_call(error));
}

void Connection::repeat_handshake() noexcept {
    if (!called_at_ || stage_ >= Stage::connected) return;
    defer_work();
    const Clock::time_point now = Clock::now();
    if (now < next_handshake_) return;

    const Clock::duration waited = now - *called_at_;
    const std::chrono::seconds limit = shared_.settings.connect_timeout;
    // A call that nothing would end lasts only while posts are being retried.
    if (!std::exchange(wanted_, false) && limit.count() == 0) return called_at_.reset();
    if (limit > 0s && waited >= limit) {
        on_broken(no_answer);
        schedule_report();
        return;
    }
    send_handshake();
    // The jitter keeps many callers of one peer from overflowing its queue in step.
    const std::chrono::microseconds jitter(first_packet_ % 2048);
    next_handshake_ = now + jitter + std::clamp<Clock::duration>(waited / 2, 2ms, 250ms);
}

void Connection::on_handshake(const Handshake& handshake) noexcept {
    if (handshake.stage >= Stage::closed) {
        if (failure_) return;
        peer_has_all_messages_ = handshake.messages_received == messages_sent_;
        on_broken(peer_left);
        return;
    }
    if (stage_ == Stage::calling) {
        set_up([&] {
            create_queues();
            for (std::size_t index = 0; index < queue_pairs; ++index) {
                if (queues_[index])
                    queues_[index]->connect(*shared_.device, handshake, index, first_packet_);
            }
            peers_flags_ = handshake.flags;
            credits_ = handshake.credits;
            stage_ = Stage::listening;
        });
    }
    if (stage_ == Stage::listening && handshake.stage != Stage::calling) stage_ = Stage::connected;
    if (handshake.stage != Stage::connected) send_handshake();
}

const Failure& Connection::on_broken(const Failure& cause) noexcept {
    defer_work();
    if (failure_) return failure_;
    report_events(shared_.device->adapter());
    failure_ = cause;
    stage_ = Stage::closed;
    for (const auto& queue : queues_) {
        if (queue) queue->halt();
    }
    send_handshake();
    return failure_;
}

void Connection::say_goodbye() noexcept {
    if (std::exchange(stage_, Stage::closed) != Stage::closed) send_handshake();
}

Failure Connection::on_retired(Purpose purpose, const Failure& failure) noexcept {
    --shared_.unfinished;
    if (!failure || (purpose == Purpose::message && peer_has_all_messages_)) return {};
    schedule_report();
    return failure;
}

void Connection::schedule_report() noexcept {
    if (report_ != Report::none) return;
    report_ = Report::due;
    ++shared_.unreported;
    defer_work();
}

void Connection::defer_work() noexcept {
    if (!std::exchange(has_deferred_work_, true)) shared_.with_deferred_work.push_back(this);
}

unsigned Connection::do_deferred_work() noexcept {
    has_deferred_work_ = false;
    if (!failure_) {
        repeat_handshake();
        if (owes_control_frame()) send_control_frame();
        return 0;
    }
    for (const auto& queue : queues_) {
        if (queue) queue->retire_stranded(failure_);
    }
    if (report_ != Report::due) return 0;
    report_ = Report::made;
    --shared_.unreported;
    shared_.config.receiver->on_failure(*this, failure_);
    return 1;
}

}  // namespace farside::btl::verbs
