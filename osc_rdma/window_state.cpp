#include "osc_rdma/window_state.hpp"

#include <algorithm>

#include "opal/log.hpp"
#include "osc_rdma/conversation.hpp"

namespace farside::osc {

WindowState::WindowState(Engine& engine, const WindowConfig& config, int rank, int size)
    : engine(engine),
      config(config),
      rank(rank),
      members(size),
      fast_path(members, engine.mutex(), engine.tally(), best_reducers,
                config.flavor == Flavor::shared || engine.config().thread_multiple) {
    const auto guard = engine.lock();
    name = engine.enrol(*this);
}

WindowState::~WindowState() {
    const auto guard = engine.lock();
    engine.withdraw(name);
    conversations_.clear();
    regions = {};
    if (in_use) {
        for (Block* block : {&control_block, &allocation, &counter_block}) block->quarantine();
    }
}

Conversation& WindowState::start_conversation(int peer) {
    conversations_.push_back(std::make_unique<Conversation>(*this, peer));
    return *(members[peer].conversation = conversations_.back().get());
}

btl::Exposure* WindowState::expose(Regions::Region& region, Transport& transport) {
    const auto [entry, is_new] = region.exposures.try_emplace(transport.index);
    if (is_new && engine.settings().rdma) {
        const Interval& bounds = region.bounds;
        entry->second =
            transport.port->expose(displaced(base(), bounds.low), bounds.high - bounds.low);
    }
    return entry->second.get();
}

void WindowState::watch(int peer) {
    if (peer != rank) conversation(peer).watch();
}

void WindowState::watch_acquaintances() {
    watch((rank + 1) % size());
    for (const auto& conversation : conversations_) conversation->watch();
}

void WindowState::secure_lock(int peer) {
    if (members[peer].hold != Hold::none && !failed()) conversation(peer).origin.pass_gate();
}

void WindowState::receive(std::uint64_t sender, ByteView message) noexcept {
    const auto source = load<wire::Header>(message.data()).source;
    if (source >= members.size()) return;
    const Link* link = members[source].link;
    if (!link || link->process().identity.name != sender) return;
    try {
        conversation(static_cast<int>(source)).receive(message);
    } catch (...) {
        break_down_on_exception();
    }
}

void WindowState::on_process_failed(const Process& process, Status status,
                                    std::string_view why) noexcept {
    const bool is_member = std::any_of(members.begin(), members.end(), [&](const Member& member) {
        return member.link && &member.link->process() == &process;
    });
    if (!is_member) return;
    try {
        fail(status, "lost contact with ", process.describe(), ": ", why, ".");
    } catch (...) {
        break_down_on_exception();
    }
}

void WindowState::tick() noexcept {
    if (!in_use) return;
    try {
        // The lock doesn't say which of the ranks that can map it are holding it.
        const bool lock_contended = !failed() && control().lock.contended();
        for (int peer = 0; lock_contended && peer < size(); ++peer) {
            if (members[peer].control) watch(peer);
        }
        for (const auto& conversation : conversations_) conversation->tick(lock_contended);
    } catch (...) {
        break_down_on_exception();
    }
}

void WindowState::break_down(Status status, std::string_view why) noexcept {
    if (failed()) return;
    failure_ = status;
    try {
        failure_text_ = concat("this window can't be used any more: ", why);
    } catch (const std::bad_alloc&) {
        failure_text_.clear();  // the status has to do
    }
    bool failed_requests = false;
    for (const auto& conversation : conversations_)
        failed_requests |= conversation->break_off(status);
    // A request carries only a status, so the reason has no other way to the user.
    if (failed_requests) warn(failure_text_);
}

void WindowState::await_transports() {
    const auto idle = [this] {
        return std::ranges::none_of(conversations_,
                                    [](const auto& one) { return one->rdma.busy(); });
    };
    engine.wait_until(idle, [] {});
}

void WindowState::break_down_on_exception() noexcept {
    try {
        throw;
    } catch (const Error& error) {
        break_down(error.status(), error.what());
    } catch (const std::exception& error) {
        break_down(Status::no_memory, error.what());
    }
}

}  // namespace farside::osc
