#include "osc_rdma/engine.hpp"

#include <algorithm>

#include "opal/log.hpp"
#include "osc_rdma/message/draft.hpp"
#include "osc_rdma/parameters.hpp"

namespace farside::osc {
namespace {

using namespace std::chrono_literals;

constexpr unsigned slot_bits = 20;
constexpr std::uint32_t slot_mask = (1U << slot_bits) - 1;
constexpr std::uint32_t no_window = slot_mask;
constexpr unsigned polls_per_clock_reading = 512;
/// A wait this long may be for a rank that needs this core, whatever the host believes.
constexpr unsigned polls_before_yielding = 2048;

Settings read_settings() {
    return {parameters::progress_thread.get(), parameters::peer_timeout.get(),
            parameters::max_in_flight.get(), parameters::rdma.get(), parameters::stall.get()};
}

Identity make_identity(const HostConfig& config, const Settings& settings) {
    Identity identity{random_word(),
                      config.node,
                      config.machine,
                      config.world_rank,
                      settings.progress_thread,
                      {}};
    config.node_name.copy(std::data(identity.node_name), sizeof identity.node_name);
    return identity;
}

void send_without_window(Link& link, const wire::Header& header) {
    Draft draft;
    draft.open(link, 0, 0);
    draft.send(header);
}

/// Drops a lock for its scope.
class Unlocked : NonMovable {
public:
    explicit Unlocked(Progress& progress) noexcept : progress_(progress) { progress_.unlock(); }
    ~Unlocked() { progress_.lock(); }

private:
    Progress& progress_;
};

}  // namespace

Engine::Engine(Host& host, const HostConfig& config, Tally& tally, EngineSet& all)
    : host_(host),
      config_(config),
      settings_(read_settings()),
      identity_(make_identity(config, settings_)),
      oversubscribed_(config.oversubscribed),
      tally_(tally),
      all_(all),
      progress_(*this, config.thread_multiple),
      router_(config_, identity_.name, *this),
      requests_(host) {}

Engine::~Engine() {
    progress_.stop_thread();
    const auto guard = lock();
    // A peer may still be waiting for the last message of a window's closing barrier.
    for (const auto deadline = Clock::now() + 1s; sending() && Clock::now() < deadline;) {
        if (poll() == 0) sched_yield();
    }
    requests_.deliver();
}

unsigned Engine::progress() noexcept {
    const auto guard = try_lock();
    if (!guard) return 0;
    const unsigned events = progress_.poll();
    return events + requests_.deliver();
}

void Engine::allow_threads() noexcept {
    progress_.admit_several_threads();
    const auto guard = lock();
    config_.thread_multiple = true;
}

[[gnu::noinline]] bool Engine::give_way() {
    FARSIDE_ASSERT(!is_locked() && progress_.on_application_thread());
    const unsigned events = all_.progress();
    host_.progress();
    if (events == 0 && oversubscribed()) sched_yield();
    return events != 0 || oversubscribed();
}

void Engine::note_ranks_on_machine(long ranks) {
    if (config_.machine_cpus == 0 || ranks <= config_.machine_cpus ||
        oversubscribed_.exchange(true)) {
        return;
    }
    explain(Topic::osc, ranks, " ranks share this machine's ", config_.machine_cpus,
            " CPUs, so waits yield the core");
    host_.on_crowding();
}

void Engine::pause(unsigned polls, bool idle) {
    const bool polled_long = polls % polls_per_pause == 0;
    const bool others_need_core =
        oversubscribed() || (polled_long && polls >= polls_before_yielding);
    const bool yields = progress_.contended() || (idle && others_need_core);
    requests_.deliver();
    const Unlocked unlocked(progress_);
    if (polled_long || oversubscribed()) {
        host_.progress();
        if (config_.thread_multiple) all_.progress();
    }
    if (yields) sched_yield();
}

Flight& Engine::new_flight() {
    Flight* flight = flights_.get();
    if (!flight) fail(Status::no_memory, "there is no memory for another transfer.");
    progress_.stir();
    return *flight;
}

std::uint32_t Engine::enrol(Recipient& window) {
    FARSIDE_ASSERT(is_locked());
    if (free_slots_.empty()) {
        if (slots_.size() == no_window) {
            fail(Status::no_memory, "this process has ", slots_.size(), " windows. Free some.");
        }
        const auto index = static_cast<std::uint32_t>(slots_.size());
        slots_.push_back({nullptr, index});
        free_slots_.reserve(slots_.capacity());  // so that withdraw() can't fail
        free_slots_.push_back(index);
    }
    Slot& slot = slots_[free_slots_.back()];
    free_slots_.pop_back();
    slot.window = &window;
    ++windows_;
    return slot.name;
}

void Engine::withdraw(std::uint32_t window) noexcept {
    FARSIDE_ASSERT(is_locked());
    slots_[window & slot_mask] = {nullptr, window + slot_mask + 1};
    free_slots_.push_back(window & slot_mask);
    --windows_;
}

void Engine::serve_in_background() {
    if (ports_with_bells_ != router_.ports()) {
        std::vector<int> bells;
        for (const btl::Port* port : router_.ports())
            std::ranges::copy(port->bell_descriptors(), std::back_inserter(bells));
        progress_.set_bells(std::move(bells));
        ports_with_bells_ = router_.ports();
    }
    if (settings_.progress_thread) progress_.start_thread();
    progress_.stir();
}

void Engine::pass_over(Transport& transport, std::string excuse) {
    // The thread must not be left reading a descriptor that has been closed.
    progress_.set_bells({});
    ports_with_bells_.clear();
    router_.pass_over(transport, std::move(excuse));
    serve_in_background();
}

void Engine::send_probe(Link& link) {
    send_without_window(link, {.window = no_window, .subject = wire::Subject::probe});
    progress_.stir();
}

void Engine::add_chore(Chore& chore) {
    chores_.push_back(&chore);
    chore.scheduled_ = true;
    progress_.stir();
}

void Engine::cancel(Chore& chore) noexcept {
    if (std::exchange(chore.scheduled_, false)) std::erase(chores_, &chore);
}

unsigned Engine::do_chores() noexcept {
    // By index, because a chore may schedule another.
    std::size_t kept = 0;
    std::size_t next = 0;
    doing_chores_ = true;
    for (; next < chores_.size(); ++next) {
        Chore* chore = chores_[next];
        chore->scheduled_ = !chore->attend();
        if (chore->scheduled_) chores_[kept++] = chore;
    }
    doing_chores_ = false;
    chores_.resize(kept);
    return static_cast<unsigned>(next - kept);
}

void Engine::give_up_on(Process& process, Status status, std::string_view why) noexcept {
    if (std::exchange(process.failed, true)) return;
    for (const Slot& slot : slots_) {
        if (slot.window) slot.window->on_process_failed(process, status, why);
    }
    for (Link* link : {&process.local, &process.network})
        link->abandon({status, 0, describe(status)});
}

void Engine::on_message(Transport& transport, std::uint64_t source, ByteView payload) noexcept {
    if (payload.size() < sizeof(wire::Header)) return;
    const std::uint32_t name = load<wire::Header>(payload.data()).window;
    if ((name & slot_mask) < slots_.size()) {
        const Slot& slot = slots_[name & slot_mask];
        if (slot.window && slot.name == name) return slot.window->receive(source, payload);
    }
    answer_without_window(transport, source, payload);
}

[[gnu::noinline]] void Engine::answer_without_window(Transport& transport, std::uint64_t sender,
                                                     ByteView message) noexcept try {
    Link* link = router_.find_link(transport, sender);
    if (!link) return;
    const wire::Subject subject = wire::take<wire::Header>(message).subject;
    if (subject == wire::Subject::probe_answer) link->probe = Link::Probe::answered;
    if (subject == wire::Subject::probe)
        send_without_window(*link, {.window = no_window, .subject = wire::Subject::probe_answer});
    if (subject != wire::Subject::ping) return;
    // The window has been freed, and without an answer the sender would take this rank for dead.
    const auto ping = wire::take<wire::Ping>(message);
    send_without_window(*link, {.window = ping.senders_window,
                                .source = ping.receivers_rank,
                                .subject = wire::Subject::absence});
} catch (const std::exception&) {
    // It will ask again, or give up.
}

void Engine::on_link_failed(Link& link, const btl::Failure& failure) noexcept {
    if (link.probe == Link::Probe::unanswered && !link.in_use) {
        link.probe = Link::Probe::failed;
    } else {
        give_up_on(link.process(), failure.status, failure.text);
    }
}

unsigned Engine::poll() noexcept {
    FARSIDE_ASSERT(is_locked());
    unsigned events = chores_.empty() ? 0 : do_chores();
    for (btl::Port* port : router_.ports()) events += port->progress();
    if (++polls_ % polls_per_clock_reading == 0) [[unlikely]]
        tick_if_due();
    return events;
}

void Engine::tick_if_due() noexcept {
    const auto now = Clock::now();
    if (settings_.peer_timeout == 0s || now < next_tick_) return;
    // From now and not from the last tick: time that this process spent stopped counts against
    // nobody.
    next_tick_ = now + Clock::duration(settings_.peer_timeout) / ticks_per_timeout;
    for (const Slot& slot : slots_) {
        if (slot.window) slot.window->tick();
    }
}

bool Engine::prepare_to_rest(Progress::Rest& rest) {
    using std::chrono::microseconds;
    tick_if_due();
    rest.descriptors.clear();
    rest.limit = settings_.peer_timeout == 0s
                     ? 1h
                     : std::chrono::ceil<microseconds>(next_tick_ - Clock::now());
    // Nothing signals the release of a lock in shared memory.
    if (!chores_.empty()) rest.limit = 200us;
    for (btl::Port* port : router_.ports()) {
        const btl::Sleep sleep = port->prepare_to_sleep();
        if (sleep == btl::Sleep::not_now) return false;
        if (sleep == btl::Sleep::briefly) rest.limit = std::min<microseconds>(rest.limit, 1ms);
        for (const int descriptor : port->wait_descriptors())
            rest.descriptors.push_back(descriptor);
    }
    rest.limit = std::max(rest.limit, 0us);
    return true;
}

bool Engine::sending() const noexcept {
    return std::ranges::any_of(router_.ports(), &btl::Port::busy);
}

}  // namespace farside::osc
