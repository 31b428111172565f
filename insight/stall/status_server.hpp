#pragma once

#include <mutex>
#include <set>
#include <thread>

#include "insight/stall/stall_detector.hpp"
#include "opal/system.hpp"

namespace farside::insight {

/// The process's windows, for threads that have no engine's lock.
struct WindowSet {
    std::mutex mutex;  ///< no window goes away while it is held
    std::set<osc::WindowState*> windows;
};

/// A thread that sleeps until farside-status connects.
class StatusServer final : public osc::StatusService {
    OBJ_CLASS(StatusServer, osc::StatusService);

public:
    /// If it can't listen, it only says so when verbose.
    explicit StatusServer(WindowSet& windows);
    ~StatusServer() override;

    void announce_end() override;

private:
    void listen();
    void serve() noexcept;
    std::string status();
    bool visit_enough_windows(const std::function<void(StallDetector&)>& visit);

    WindowSet& windows_;
    Descriptor listener_;
    std::atomic<bool> stopping_{false};
    std::thread thread_;
};

}  // namespace farside::insight
