// The plugin's entry point, and the search for ports.

#include <algorithm>
#include <span>

#include "btl_verbs/device.hpp"
#include "btl_verbs/device_filter.hpp"
#include "btl_verbs/events.hpp"
#include "btl_verbs/parameters.hpp"
#include "mca/selection.hpp"
#include "opal/log.hpp"

namespace farside::btl::verbs {
namespace {

// As ibv_device_attr::vendor_id has them.
constexpr std::uint32_t efa_vendor = 0x1D0F;
constexpr std::uint32_t hfi1_and_qib_vendor = 0x1175;

/// Collects the usable ports, and the reason against each of the others.
class Search {
public:
    explicit Search(const Query& query) : settings_(Settings::read(query)) {}

    void consider(ibv_device& found) {
        const std::string name = ibv_get_device_name(&found);
        try {
            filter_.check(name);
            const std::shared_ptr<ibv_context> adapter = own(ibv_open_device(&found), "open it");
            ibv_device_attr limits{};
            check(ibv_query_device(adapter.get(), &limits), "query it");
            check_kind(found, name, limits);
            watch_events(*adapter);
            for (unsigned port = 1; port <= limits.phys_port_cnt; ++port) {
                consider_port(adapter, limits, name, static_cast<std::uint8_t>(port));
            }
        } catch (const Error& error) {
            pass_over(name, error);
        }
    }

    std::vector<Ref<btl::Device>> finish() && {
        if (ports_.empty()) fail(Status::unreachable, "no RDMA port can be used.", reasons_);
        // Beside InfiniBand, an Ethernet port is usually for storage or management.
        const auto merit = [](const Ref<Device>& port) {
            return std::pair(port->address().fabric == Fabric::infiniband,
                             port->capabilities.speed);
        };
        std::ranges::stable_sort(ports_, std::greater(), merit);
        unsigned group = 0;
        for (std::size_t index = 0; index < ports_.size(); ++index) {
            if (index == 0 || merit(ports_[index]) != merit(ports_[index - 1])) ++group;
            ports_[index]->group = group;
        }
        return {ports_.begin(), ports_.end()};
    }

private:
    void check_kind(const ibv_device& found, const std::string& name,
                    const ibv_device_attr& limits) const {
        if (limits.vendor_id == efa_vendor) {
            fail(Status::unsupported,
                 "EFA has no reliable connections; the ofi transport drives it");
        }
        if (found.transport_type != IBV_TRANSPORT_IB) {
            fail(Status::unsupported, "it is neither InfiniBand nor RoCE");
        }
        if (limits.max_srq == 0 || limits.max_qp_rd_atom == 0) {
            fail(Status::unsupported, "it lacks shared receive queues or RDMA reads");
        }
        const bool in_software = limits.vendor_id == hfi1_and_qib_vendor ||
                                 name.starts_with("hfi1_") || name.starts_with("qib");
        if (in_software && !filter_.is_ours()) {
            fail(Status::unsupported,
                 "its verbs are the kernel's software, so every post is a system call. Name it in "
                 "btl_verbs_if_include to use it all the same");
        }
    }

    void consider_port(const std::shared_ptr<ibv_context>& adapter, const ibv_device_attr& limits,
                       const std::string& adapter_name, std::uint8_t port) {
        try {
            filter_.check(adapter_name, port);
            ports_.push_back(make<Device>(adapter, limits, port, settings_));
        } catch (const Error& error) {
            pass_over(concat(adapter_name, ":", port), error);
        }
    }

    void pass_over(const std::string& name, const Error& error) {
        explain(Topic::btl, "verbs: passing over ", name, ": ", error.what());
        reasons_ += concat("\n", name, ": ", error.what());
    }

    Settings settings_;
    DeviceFilter filter_;
    std::vector<Ref<Device>> ports_;
    std::string reasons_;
};

bool user_asked_for_verbs() {
    const mca::ComponentList list(mca::user_setting("btl").value_or(""));
    return !parameters::if_include.get().empty() || list.names("verbs") || list.names("openib");
}

class Component final : public btl::Component {
public:
    [[nodiscard]] int priority() const override { return 60; }
    [[nodiscard]] mca::Parameters parameters() const override { return parameters::all; }

    std::vector<Ref<btl::Device>> discover(const Query& query) override {
        int count = 0;
        const Handle<ibv_device*> adapters(ibv_get_device_list(&count));
        if (!adapters || count == 0) {
            fail(Status::unreachable,
                 "this node has no InfiniBand or RoCE adapter that \"ibv_devices\" lists.");
        }
        if (query.single_node && !user_asked_for_verbs()) {
            fail(Status::unreachable,
                 "a job on one node doesn't listen on the fabric unless asked to. Name verbs in "
                 "\"--mca btl\", or an adapter in btl_verbs_if_include.");
        }
        Search search(query);
        for (ibv_device* adapter : std::span(adapters.get(), count)) search.consider(*adapter);
        return std::move(search).finish();
    }

    [[nodiscard]] std::string advice(const Query& /*query*/) const override {
        return "Both ends need one InfiniBand subnet or one kind of RoCE address (see "
               "btl_verbs_if_include and btl_verbs_gid_index), and the same btl_verbs_max_message.";
    }
};

}  // namespace
}  // namespace farside::btl::verbs

FARSIDE_COMPONENT(btl, verbs, farside::btl::verbs::Component)
