#include "osc_rdma/engine.hpp"

#include <algorithm>

#include "opal/log.hpp"
#include "osc_rdma/message/outgoing_message.hpp"
#include "osc_rdma/parameters.hpp"

namespace farside::osc {
namespace {

using namespace std::chrono_literals;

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

StallComponent* load_stall_component(const Settings& settings) try {
    if (settings.stall == 0s) return nullptr;
    return &static_cast<StallComponent&>(mca::load_component("insight", "stall"));
} catch (const Error& error) {
    explain(Topic::osc, "long waits won't be explained: ", error.what());
    return nullptr;
}

void send_without_window(Link& link, const wire::Header& header) {
    OutgoingMessage message;
    message.open(link, 0, 0);
    message.send(header);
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

Engine::Engine(Host& host, const HostConfig& config, Counters& counters, EngineSet& all)
    : host_(host),
      config_(config),
      settings_(read_settings()),
      identity_(make_identity(config, settings_)),
      oversubscribed_(config.oversubscribed),
      counters_(counters),
      all_(all),
      stall_component_(load_stall_component(settings_)),
      progress_(*this, config.thread_multiple),
      router_(config_, identity_, settings_.rdma, *this),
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

RdmaOperation& Engine::new_rdma_operation() {
    RdmaOperation* operation = rdma_operations_.get();
    if (!operation) fail(Status::no_memory, "there is no memory for another transfer.");
    progress_.stir();
    return *operation;
}

bool Engine::add_window(std::uint32_t name, WindowListener& window) {
    FARSIDE_ASSERT(is_locked());
    return name != no_window && by_name_.try_emplace(name, &window).second;
}

void Engine::remove_window(std::uint32_t name) noexcept {
    FARSIDE_ASSERT(is_locked());
    by_name_.erase(name);
    latest_receiver_ = {};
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

void Engine::pass_over(Transport& transport, std::string reason) {
    // The thread must not be left reading a descriptor that has been closed.
    progress_.set_bells({});
    ports_with_bells_.clear();
    router_.pass_over(transport, std::move(reason));
    serve_in_background();
}

void Engine::send_probe(Link& link) {
    send_without_window(link, {.window = no_window, .subject = wire::Subject::probe});
    progress_.stir();
}

void Engine::add_deferred(DeferredWork& work) {
    deferred_.push_back(&work);
    work.scheduled_ = true;
    progress_.stir();
}

void Engine::cancel(DeferredWork& work) noexcept {
    if (std::exchange(work.scheduled_, false)) std::erase(deferred_, &work);
}

unsigned Engine::run_deferred_work() noexcept {
    // By index, because a chore may schedule another.
    std::size_t kept = 0;
    std::size_t next = 0;
    running_deferred_ = true;
    for (; next < deferred_.size(); ++next) {
        DeferredWork* work = deferred_[next];
        work->scheduled_ = !work->run_deferred();
        if (work->scheduled_) deferred_[kept++] = work;
    }
    running_deferred_ = false;
    deferred_.resize(kept);
    return static_cast<unsigned>(next - kept);
}

void Engine::give_up_on(Process& process, Status status, std::string_view why) noexcept {
    if (std::exchange(process.failed, true)) return;
    has_lost_a_process = true;
    for (const auto& [name, window] : by_name_) window->on_process_failed(process, status, why);
    for (Link& link : process.links) link.port.abandon(link.peer, {status, 0, describe(status)});
}

void Engine::on_message(Transport& transport, std::uint64_t source, ByteView payload) noexcept {
    if (payload.size() < sizeof(wire::Header)) return;
    const std::uint32_t name = load<wire::Header>(payload.data()).window;
    if (name != latest_receiver_.first || !latest_receiver_.second) {
        const auto found = by_name_.find(name);
        if (found == by_name_.end()) return answer_without_window(transport, source, payload);
        latest_receiver_ = *found;
    }
    latest_receiver_.second->receive(source, payload);
}

[[gnu::noinline]] void Engine::answer_without_window(Transport& transport, std::uint64_t sender,
                                                     ByteView message) noexcept try {
    Link* link = router_.find_link(transport, sender);
    if (!link) return;
    const auto header = wire::take<wire::Header>(message);
    const wire::Subject subject = header.subject;
    if (subject == wire::Subject::probe_answer) link->probe = Link::Probe::answered;
    if (subject == wire::Subject::probe)
        send_without_window(*link, {.window = no_window, .subject = wire::Subject::probe_answer});
    if (subject != wire::Subject::ping) return;
    // The window has been freed, and without an answer the sender would take this rank for dead.
    const auto ping = wire::take<wire::Ping>(message);
    send_without_window(*link, {.window = header.window,
                                .source = ping.receivers_rank,
                                .subject = wire::Subject::absence});
} catch (const std::exception&) {
    // It will ask again, or give up.
}

void Engine::on_link_failed(Link& link, const btl::Failure& failure) noexcept {
    if (!link.in_use &&
        (link.probe == Link::Probe::unanswered || link.probe == Link::Probe::failed)) {
        link.probe = Link::Probe::failed;
    } else {
        give_up_on(link.process, failure.status, failure.text);
    }
}

unsigned Engine::poll() noexcept {
    FARSIDE_ASSERT(is_locked());
    unsigned events = deferred_.empty() ? 0 : run_deferred_work();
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
    for (const auto& [name, window] : by_name_) window->tick();
}

bool Engine::prepare_to_rest(Progress::Rest& rest) {
    using std::chrono::microseconds;
    tick_if_due();
    rest.descriptors.clear();
    rest.limit = settings_.peer_timeout == 0s
                     ? 1h
                     : std::chrono::ceil<microseconds>(next_tick_ - Clock::now());
    // Nothing signals the release of a lock in shared memory.
    if (!deferred_.empty()) rest.limit = 200us;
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
