#include "osc_rdma/window/inspector.hpp"

#include <ctime>

#include "mca/lines/lines.hpp"
#include "opal/log.hpp"
#include "opal/words.hpp"

namespace farside::osc {

WindowInspector::WindowInspector(const WindowConfig& config, Dispatcher& dispatcher, Epochs& epochs)
    : engine_(dispatcher.engine()),
      peers_(dispatcher.peers()),
      dispatcher_(dispatcher),
      epochs_(epochs),
      handle_(config.handle),
      made_at_(lines::stack_site()),
      takes_notes_(config.takes_notes) {
    if (StallComponent* stall = engine_.stall_component()) stall->add_window(*this);
    dispatcher.inspector = this;
}

WindowInspector::~WindowInspector() {
    if (StallComponent* stall = engine_.stall_component()) stall->remove_window(*this);
    const auto guard = engine_.lock();
    dispatcher_.inspector = nullptr;
    engine_.cancel(*this);
}

[[gnu::noinline]] void WindowInspector::on_poll(Call call, int rank) noexcept {
    constexpr auto relaxed = std::memory_order_relaxed;
    if (!engine_.stall_component()) return;
    const unsigned skipped =
        call == Call::test ? 0
                           : std::atomic_ref(engine_.counters().own().skips_allowed).load(relaxed);
    polls_.store(polls_.load(relaxed) + 1 + skipped, relaxed);
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    const auto now = std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
    if (now < next_sample_.load(relaxed)) return;
    // A window that is soon freed is never sampled.
    if (next_sample_.exchange(now + PollSample::interval).count() == 0) return;
    const auto guard = engine_.lock();
    if (dispatcher_.in_use && !dispatcher_.errors.failed())
        attempt([&] { monitor().on_poll({call, rank, polls_.exchange(0)}); });
}

std::optional<ByteView> WindowInspector::memory() const noexcept {
    if (peers_.dynamic()) return std::nullopt;
    const WindowPeer& own = peers_.peek(peers_.self());
    return ByteView(own.memory, own.size);
}

bool WindowInspector::try_visit(const std::function<void(StallMonitor& monitor)>& visit) {
    return engine_.mutex().try_as_guest([&] {
        if (dispatcher_.in_use && !dispatcher_.errors.failed()) visit(monitor());
    });
}

WindowLabel WindowInspector::label_for(std::string_view name) const {
    return {printable(name), name.empty() ? lines::place_of(made_at_) : ""};
}

Inspector::Member WindowInspector::member(int rank) const noexcept {
    const WindowPeer& peer = peers_.peek(rank);
    return {peers_.group().identity(rank).world_rank, peer.control && rank != peers_.self(),
            peers_.unit_at(rank), peer.mapped};
}

bool WindowInspector::is_first_to_warn(std::uint64_t hash) const noexcept {
    for (SharedCount& warning : peers_.neighbours().front()->control->warnings) {
        std::uint64_t known = 0;
        if (warning.compare_exchange_strong(known, hash)) return true;
        if (known == hash) return false;
    }
    return true;
}

void WindowInspector::send_note(int rank, ByteView bytes) {
    const auto guard = engine_.lock();
    dispatcher_.errors.check();
    dispatcher_.with(rank).notes.send(wire::Topic::inspectors, bytes);
    noted_.push_back(rank);
}

void WindowInspector::await_notes() {
    // They go before the call that closes an epoch, which is the one that a stall should name.
    dispatcher_.locked(epochs_.closer(), [&] {
        for (const int rank : std::exchange(noted_, {}))
            dispatcher_.wait_for(rank, [&] { return dispatcher_.with(rank).notes.all_arrived(); });
    });
}

std::vector<Inspector::Note> WindowInspector::take_notes() {
    const auto guard = engine_.lock();
    return std::exchange(notes_, {});
}

void WindowInspector::on_note(int rank, wire::Topic topic, Bytes bytes) {
    if (topic == wire::Topic::inspectors) {
        if (takes_notes_) notes_.push_back({rank, std::move(bytes)});
        return;
    }
    try {
        if (engine_.stall_component()) monitor().on_message(rank, bytes);
    } catch (const std::exception& error) {
        // Whatever goes wrong with an explanation is no fault of the window's.
        explain(Topic::osc, "an inquiry into a stall is incomplete: ", error.what());
    }
}

StallMonitor& WindowInspector::monitor() {
    if (!monitor_) monitor_ = engine_.stall_component()->monitor(*this, engine_.settings().stall);
    return *monitor_;
}

WindowState::Contact WindowInspector::contact(int rank) const {
    const WindowPeer& peer = peers_.peek(rank);
    if (peer.traffic && peer.traffic->has_left()) return Contact::has_left;
    const bool is_connected =
        peer.control || engine_.router().find_process(peers_.group().identity(rank).name);
    return is_connected ? Contact::connected : Contact::none;
}

/// Another engine's lock is only ever tried, because its holder may be after this one's.
bool WindowInspector::visit_windows(std::size_t& engines_visited, const Visitor& visit) {
    for (const auto& engine : engine_.siblings().subspan(engines_visited)) {
        const bool is_own = engine.get() == &engine_;
        const auto guard = is_own ? std::unique_lock<Progress>() : engine->try_lock();
        if (!is_own && !guard) return false;
        engine->for_each_inspector([&](WindowInspector& window) {
            if (window.dispatcher_.in_use) visit(window, window.monitor_.get());
        });
        ++engines_visited;
    }
    return true;
}

bool WindowInspector::run_deferred() noexcept {
    bool done = true;
    if (!dispatcher_.errors.failed()) attempt([&] { done = monitor_->resume(); });
    return done;
}

}  // namespace farside::osc
