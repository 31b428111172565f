#include "insight/stall/status_server.hpp"

namespace farside::insight {
namespace {

class StallComponent final : public osc::StallComponent {
public:
    [[nodiscard]] int priority() const override { return 0; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }
    Ref<osc::StallMonitor> monitor(osc::WindowState& window,
                                   std::chrono::seconds patience) override {
        return make<StallDetector>(window, patience, on_end_);
    }

    void add_window(osc::WindowState& window) override {
        const std::lock_guard guard(windows_.mutex);
        windows_.windows.insert(&window);
    }
    void remove_window(osc::WindowState& window) noexcept override {
        const std::lock_guard guard(windows_.mutex);
        windows_.windows.erase(&window);
    }
    Ref<osc::StatusService> serve_status(void (*on_end)() noexcept) override {
        on_end_ = on_end;
        return make<StatusServer>(windows_);
    }

private:
    WindowSet& windows_ = *new WindowSet;  // outlives exit handlers
    StallDetector::EndHandler on_end_{nullptr};
};

}  // namespace
}  // namespace farside::insight

FARSIDE_COMPONENT(insight, stall, farside::insight::StallComponent)
