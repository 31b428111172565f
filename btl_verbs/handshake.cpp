// How a connection begins and ends.
//
// Both ends do the same: whoever gets a greeting ties its queue pairs to the sender's, and answers
// unless the sender is connected already. So it doesn't matter who calls first, whether both do, or
// whether a context calls itself. An end that is waiting to post repeats its greeting.

#include <algorithm>
#include <cerrno>

#include "btl_verbs/connection.hpp"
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
        warn(
            concat("verbs: cannot connect ", commons_.device->name, " to a peer:\n", error.what()));
        on_broken({error.status(), 0, "the connection could not be set up"});
    } catch (const std::bad_alloc&) {
        on_broken({Status::no_memory, ENOMEM, "no memory for a connection"});
    }
}

void Connection::create_queues() {
    if (route_) return;
    const Device& device = *commons_.device;
    ibv_ah_attr route = device.route_to(peer_);
    route_ = own(ibv_create_ah(commons_.domain.get(), &route),
                 "find a route (btl_verbs_if_include and btl_verbs_gid_index choose the network)");

    commons_.controls.prime();
    commons_.user_sends.prime();
    commons_.user_receives.prime();
    commons_.atomics.prime();
    mailbox_ = commons_.mailboxes.get();
    if (!mailbox_) fail_to("register a mailbox", ENOMEM);
    new (mailbox_->data) Mailbox;
    first_packet_ = random_word() & packet_number_mask;

    ibv_srq* receives = nullptr;  // the RDMA queue gets the last
    for (std::size_t index = is_frugal() ? size_classes - 1 : 0; index < queue_pairs; ++index) {
        if (index < size_classes) receives = &commons_.receives[index].admit_peer();
        if (is_frugal() && index != rdma_queue) continue;
        const bool inlines = index == small_class || index == rdma_queue;
        const SendQueue::Shape shape{queue_depths[index],
                                     inlines ? commons_.settings.max_inline : 0, receives};
        queues_[index] =
            std::make_unique<SendQueue>(device, *commons_.domain, commons_.completions, shape,
                                        *mailbox_, static_cast<SendListener&>(*this));
        commons_.by_queue_number[queues_[index]->number()] = this;
    }
}

bool Connection::call() noexcept {
    wanted_ = true;
    if (failure_ || called_at_) return false;
    set_up([&] {
        explain(Topic::btl, "verbs: ", commons_.device->name, " calls queue pair ",
                peer_.datagram_queue, " of a peer, which answers when it makes progress");
        create_queues();
    });
    called_at_ = Clock::now();
    repeat_greeting();
    return false;
}

Posted Connection::refusal() noexcept {
    if (!failure_) return Posted::try_again;
    schedule_report();
    return Posted::failed;
}

void Connection::greet() noexcept {
    if (!route_) return;
    Greeting greeting{.secret = peer_.secret,
                      .sender = commons_.address,
                      .mailbox = {},
                      .messages_received = messages_received_,
                      .first_packet = first_packet_,
                      .credits = commons_.settings.window,
                      .stage = stage_};
    greeting.credits[ring_credit] = 0;  // they come with the ring
    if (stage_ != Stage::closed) {
        greeting.mailbox = mailbox_->span;
        std::transform(queues_.begin(), queues_.end(), greeting.queue_numbers.begin(),
                       [](const auto& queue) { return queue ? queue->number() : 0; });
    }
    const int error = commons_.datagrams.send(*route_, peer_.datagram_queue, greeting);
    if (error != 0 && stage_ != Stage::closed) on_broken(failure_of_call(error));
}

void Connection::repeat_greeting() noexcept {
    if (!called_at_ || stage_ >= Stage::connected) return;
    schedule_chores();
    const Clock::time_point now = Clock::now();
    if (now < next_greeting_) return;

    const Clock::duration waited = now - *called_at_;
    const std::chrono::seconds limit = commons_.settings.connect_timeout;
    // A call that nothing would end lasts only while posts are being retried.
    if (!std::exchange(wanted_, false) && limit.count() == 0) return called_at_.reset();
    if (limit > 0s && waited >= limit) {
        on_broken(no_answer);
        schedule_report();
        return;
    }
    greet();
    // The jitter keeps many callers of one peer from overflowing its queue in step.
    const std::chrono::microseconds jitter(first_packet_ % 2048);
    next_greeting_ = now + jitter + std::clamp<Clock::duration>(waited / 2, 2ms, 250ms);
}

void Connection::on_greeting(const Greeting& greeting) noexcept {
    if (greeting.stage >= Stage::closed) {
        if (failure_) return;
        peer_has_all_messages_ = greeting.messages_received == messages_sent_;
        on_broken(peer_left);
        return;
    }
    if (stage_ == Stage::calling) {
        set_up([&] {
            create_queues();
            for (std::size_t index = 0; index < queue_pairs; ++index) {
                if (queues_[index])
                    queues_[index]->connect(*commons_.device, greeting, index, first_packet_);
            }
            peers_mailbox_ = greeting.mailbox;
            credits_ = greeting.credits;
            stage_ = Stage::listening;
        });
    }
    if (stage_ == Stage::listening && greeting.stage != Stage::calling) stage_ = Stage::connected;
    if (greeting.stage != Stage::connected) greet();
}

const Failure& Connection::on_broken(const Failure& cause) noexcept {
    schedule_chores();
    if (failure_) return failure_;
    report_events(commons_.device->adapter());
    failure_ = cause;
    stage_ = Stage::closed;
    for (const auto& queue : queues_) {
        if (queue) queue->halt();
    }
    greet();
    return failure_;
}

void Connection::say_goodbye() noexcept {
    if (std::exchange(stage_, Stage::closed) != Stage::closed) greet();
}

Failure Connection::on_retired(Purpose purpose, const Failure& failure) noexcept {
    --commons_.unfinished;
    if (!failure || (purpose == Purpose::message && peer_has_all_messages_)) return {};
    schedule_report();
    return failure;
}

void Connection::schedule_report() noexcept {
    if (report_ != Report::none) return;
    report_ = Report::due;
    ++commons_.unreported;
    schedule_chores();
}

void Connection::schedule_chores() noexcept {
    if (!std::exchange(has_chores_, true)) commons_.with_chores.push_back(this);
}

unsigned Connection::do_chores() noexcept {
    has_chores_ = false;
    if (!failure_) {
        repeat_greeting();
        if (owes_control_frame()) send_control_frame();
        return 0;
    }
    for (const auto& queue : queues_) {
        if (queue) queue->retire_stranded(failure_);
    }
    if (report_ != Report::due) return 0;
    report_ = Report::made;
    --commons_.unreported;
    commons_.config.receiver->on_failure(*this, failure_);
    return 1;
}

}  // namespace farside::btl::verbs
