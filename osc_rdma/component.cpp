#include "opal/build.hpp"
#include "osc_rdma/engines.hpp"
#include "osc_rdma/parameters.hpp"

namespace farside::osc {
namespace {

class RdmaComponent final : public Component {
public:
    [[nodiscard]] int priority() const override { return 100; }
    [[nodiscard]] mca::Parameters parameters() const override { return parameters::all; }

    [[nodiscard]] std::string_view build() const override { return farside_build; }
    Ref<Module> start(Host& host, const HostConfig& config) override {
        return make<Engines>(host, config);
    }
};

}  // namespace
}  // namespace farside::osc

FARSIDE_COMPONENT(osc, rdma, farside::osc::RdmaComponent)
