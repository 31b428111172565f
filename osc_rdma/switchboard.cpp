#include "osc_rdma/switchboard.hpp"

#include <algorithm>
#include <bit>

#include "opal/log.hpp"
#include "osc_rdma/conversation.hpp"

namespace farside::osc {

Switchboard::Switchboard(Engine& engine, const Members& members, OwnMemory& memory)
    : engine_(engine), members_(members), memory_(memory), by_rank_(members.size()) {
    const auto guard = engine.lock();
    name_ = engine.enrol(*this);
}

Switchboard::~Switchboard() {
    const auto guard = engine_.lock();
    engine_.withdraw(name_);
    conversations_.clear();
    memory_.withdraw(in_use_);
}

[[gnu::noinline]] Conversation& Switchboard::start_conversation(int peer) {
    conversations_.push_back(std::make_unique<Conversation>(*this, members_, memory_, peer));
    return *(by_rank_[peer] = conversations_.back().get());
}

void Switchboard::watch(int peer) {
    if (peer != members_.self()) with(peer).watch();
}

void Switchboard::on_delay(int peer, unsigned delays) {
    watch(peer);
    // At doubling intervals, since the peer may only be slow.
    if (peer != members_.self() && std::has_single_bit(delays)) with(peer).ring_if_owed();
}

[[gnu::noinline]] void Switchboard::Wait::start_timing() noexcept {
    since_ = Vigil::Clock::now();
    board_.contended_ = no_rank;
}

[[gnu::noinline]] void Switchboard::Wait::on_delay() noexcept {
    if (board_.engine_.settings().stall.count() == 0 || !board_.in_use_) return;
    const auto now = Vigil::Clock::now();
    if (since_ == Vigil::Clock::time_point()) since_ = now;
    if (now - since_ < Vigil::worth_noting) return;
    attempt([&] {
        if (!vigil_) vigil_ = &board_.onlooker->begin_vigil(cause_, peer_, name_of(call_));
        board_.onlooker->keep_vigil(*vigil_);
    });
}

[[gnu::noinline]] void Switchboard::Wait::finish() noexcept {
    if (vigil_) board_.onlooker->end_vigil(*vigil_);
    if (!board_.observer) return;
    const bool met_lock =
        cause_ == Cause::transfer && peer_ != no_rank && board_.contended_ == peer_;
    board_.observer->on_wait(met_lock ? Cause::lock : cause_, peer_, Vigil::Clock::now() - since_);
}

void Switchboard::watch_acquaintances() {
    watch((members_.self() + 1) % members_.size());
    for (const auto& conversation : conversations_) conversation->watch();
}

void Switchboard::receive(std::uint64_t sender, ByteView message) noexcept try {
    const auto source = static_cast<int>(load<wire::Header>(message.data()).source);
    const Link* link =
        source >= 0 && source < members_.size() ? members_.address(source).link : nullptr;
    if (link && link->process().identity.name == sender) with(source).receive(message);
} catch (...) {
    break_down();
}

void Switchboard::on_process_failed(const Process& process, Status status,
                                    std::string_view why) noexcept try {
    for (int rank = 0; rank < members_.size(); ++rank) {
        const Link* link = members_.address(rank).link;
        if (link && &link->process() == &process)
            fail(status, "lost contact with ", process.describe(), ": ", why, ".");
    }
} catch (...) {
    break_down();
}

void Switchboard::tick() noexcept try {
    if (!in_use_) return;
    // The lock doesn't say which of the ranks that can map it are holding it.
    const bool lock_contended = !failed() && memory_.control().lock.contended();
    for (int peer = 0; lock_contended && peer < members_.size(); ++peer) {
        if (members_.control(peer)) watch(peer);
    }
    for (const auto& conversation : conversations_) conversation->tick(lock_contended);
} catch (...) {
    break_down();
}

void Switchboard::await_transports() {
    const auto transferring = [](const auto& conversation) { return conversation->rdma.busy(); };
    engine_.wait_until([&] { return std::ranges::none_of(conversations_, transferring); }, [] {});
}

[[gnu::cold, gnu::noinline]] void Switchboard::break_down() noexcept {
    if (failed()) return;
    const char* why = "";
    try {
        throw;
    } catch (const std::exception& error) {
        const auto* ours = dynamic_cast<const Error*>(&error);
        failure_ = ours ? ours->status() : Status::no_memory;
        why = error.what();
    }
    try {
        failure_text_ = concat("this window can't be used any more: ", why);
    } catch (const std::bad_alloc&) {
        failure_text_.clear();  // the status has to do
    }
    bool failed_requests = false;
    for (const auto& conversation : conversations_)
        failed_requests |= conversation->break_off(failure_);
    // A request carries only a status, so the reason has no other way to the user.
    if (failed_requests) warn(failure_text_);
}

}  // namespace farside::osc
