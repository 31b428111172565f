#include "insight/stall/stall_detector.hpp"

namespace farside::insight {
namespace {

class StallComponent final : public osc::StallComponent {
public:
    [[nodiscard]] int priority() const override { return 0; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }
    Ref<osc::StallMonitor> monitor(osc::WindowState& window,
                                   std::chrono::seconds patience) override {
        return make<StallDetector>(window, patience);
    }
};

}  // namespace
}  // namespace farside::insight

FARSIDE_COMPONENT(insight, stall, farside::insight::StallComponent)
