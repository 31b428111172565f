// The plugin's entry point, and the search for ports.

#include <algorithm>
#include <span>

#include "btl_verbs/device.hpp"
#include "btl_verbs/events.hpp"
#include "btl_verbs/parameters.hpp"
#include "mca/selection.hpp"
#include "opal/log.hpp"

namespace farside::btl::verbs {
namespace {

/// Collects the usable ports, and the reason against each of the others.
class Search {
public:
    explicit Search(const Query& query) : settings_(Settings::read(query.ranks)) {}

    void consider(ibv_device& found) {
        const std::string name = ibv_get_device_name(&found);
        try {
            if (!wants_any_port_of(name)) fail(Status::unreachable, not_included);
            if (found.transport_type != IBV_TRANSPORT_IB) {
                fail(Status::unsupported, "it is neither InfiniBand nor RoCE");
            }
            const std::shared_ptr<ibv_context> adapter = own(ibv_open_device(&found), "open it");
            watch_events(*adapter);
            ibv_device_attr limits{};
            check(ibv_query_device(adapter.get(), &limits), "query it");
            if (limits.max_srq == 0 || limits.max_qp_rd_atom == 0) {
                fail(Status::unsupported, "it lacks shared receive queues or RDMA reads");
            }
            for (unsigned port = 1; port <= limits.phys_port_cnt; ++port) {
                consider_port(adapter, limits, name, static_cast<std::uint8_t>(port));
            }
        } catch (const Error& error) {
            pass_over(name, error);
        }
    }

    std::vector<Ref<btl::Device>> finish() && {
        if (ports_.empty()) fail(Status::unreachable, "no RDMA port can be used.", reasons_);
        // Beside InfiniBand, an Ethernet port is usually the slower network.
        std::stable_partition(ports_.begin(), ports_.end(), [](const Ref<Device>& port) {
            return port->address().fabric == Fabric::infiniband;
        });
        return {ports_.begin(), ports_.end()};
    }

private:
    static constexpr const char* not_included = "btl_verbs_if_include doesn't name it";

    void consider_port(const std::shared_ptr<ibv_context>& adapter, const ibv_device_attr& limits,
                       const std::string& adapter_name, std::uint8_t port) {
        const std::string name = concat(adapter_name, ":", port);
        try {
            if (!wants(adapter_name) && !wants(name)) fail(Status::unreachable, not_included);
            ports_.push_back(make<Device>(adapter, limits, port, settings_));
        } catch (const Error& error) {
            pass_over(name, error);
        }
    }

    [[nodiscard]] bool wants(const std::string& name) const {
        return included_.empty() || std::count(included_.begin(), included_.end(), name) > 0;
    }

    [[nodiscard]] bool wants_any_port_of(const std::string& adapter) const {
        return wants(adapter) ||
               std::any_of(included_.begin(), included_.end(), [&](const std::string& name) {
                   return name.starts_with(adapter + ":");
               });
    }

    void pass_over(const std::string& name, const Error& error) {
        explain(Topic::btl, "verbs: passing over ", name, ": ", error.what());
        reasons_ += concat("\n", name, ": ", error.what());
    }

    Settings settings_;
    std::vector<std::string> included_ = parameters::if_include.get();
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
