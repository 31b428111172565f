#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "osc_rdma/engine.hpp"
#include "osc_rdma/parameters.hpp"

namespace farside::osc {

/// What the host sees. Where threads may call at once, windows spread over several engines, each
/// with its own lock and ports, so that threads on different windows don't wait for each other.
/// To other ranks each engine is a process of its own.
class Engines final : public EngineSet {
    OBJ_CLASS(Engines, Module);

public:
    Engines(Host& host, const HostConfig& config);

    Ref<Window> create_window(Communicator& communicator, const WindowConfig& config) override;
    unsigned progress() noexcept override;
    void allow_threads() override;
    [[nodiscard]] Statistics statistics() const override;
    [[nodiscard]] std::vector<TransportUse> routes() override;
    void time_waits(bool on) noexcept override { counters_.times_waits = on; }

    [[nodiscard]] std::span<const std::unique_ptr<Engine>> started() const noexcept override {
        return {engines_.data(), count_.load(std::memory_order_acquire)};
    }

private:
    Engine& least_used();

    Host& host_;
    HostConfig config_;
    std::size_t limit_ = 1;
    Counters counters_;
    std::mutex mutex_;  ///< for starting one
    std::array<std::unique_ptr<Engine>, parameters::max_engines> engines_;
    std::atomic<std::size_t> count_{0};
};

}  // namespace farside::osc
