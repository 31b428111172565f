#include "osc_rdma/engines.hpp"

#include <algorithm>

#include "osc_rdma/window/builder.hpp"

namespace farside::osc {
namespace {

std::size_t engine_limit(const HostConfig& config) {
    if (const std::size_t chosen = parameters::engines.get()) return chosen;
    // On a network each engine would need connections of its own, and a system call at each poll.
    return config.single_node && config.transports.shared_memory_allowed ? 4 : 1;
}

}  // namespace

Engines::Engines(Host& host, const HostConfig& config) : host_(host), config_(config) {
    if (config.thread_multiple) allow_threads();
    least_used();
}

void Engines::allow_threads() {
    const std::lock_guard guard(mutex_);
    counters_.allow_threads();
    config_.thread_multiple = true;
    limit_ = engine_limit(config_);
    for (const auto& engine : started()) engine->allow_threads();
}

Engine& Engines::least_used() {
    const std::lock_guard guard(mutex_);
    const auto engines = started();
    const auto least = std::ranges::min_element(
        engines, {}, [](const auto& each) { return each->windows.load(); });
    if (least != engines.end() && ((*least)->windows == 0 || engines.size() == limit_))
        return **least;
    engines_[engines.size()] = std::make_unique<Engine>(host_, config_, counters_, *this);
    return *engines_[count_++];
}

Ref<Window> Engines::create_window(Communicator& communicator, const WindowConfig& config) {
    return WindowBuilder(least_used(), communicator, config).build();
}

unsigned Engines::progress() noexcept {
    unsigned events = 0;
    for (const auto& engine : started()) events += engine->progress();
    return events;
}

Statistics Engines::statistics() const {
    Statistics statistics = counters_.read();
    for (const auto& engine : started()) statistics.errors += engine->failed_requests();
    return statistics;
}

std::vector<TransportUse> Engines::routes() {
    RanksByTransport ranks;
    for (const auto& engine : started()) {
        const auto guard = engine->lock();
        engine->router().add_routes(ranks);
    }
    std::vector<TransportUse> routes;
    for (const auto& [transport, reached] : ranks)
        routes.push_back({transport, {reached.begin(), reached.end()}});
    return routes;
}

}  // namespace farside::osc
