#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "btl_uct/transport.hpp"
#include "mca/btl.hpp"
#include "mca/fabrics.hpp"

namespace farside::btl::uct {

/// Which transports and devices the user and the job's shape allow.
class Policy {
public:
    /// Throws if a parameter names an unknown transport.
    explicit Policy(const Query& query);

    /// Best first.
    [[nodiscard]] std::vector<const Transport*> allowed_transports() const;
    /// Whether the job is so large that a queue pair for each peer could exhaust an adapter.
    [[nodiscard]] bool prefers_dc() const;
    [[nodiscard]] bool names_devices() const { return !devices_.empty() && !excludes_; }
    /// Why `resource` is not to be used; empty if it is.
    [[nodiscard]] std::string objection(const Resource& resource) const;

private:
    [[nodiscard]] bool allows(const Transport& transport) const;
    void read_devices();

    Query query_;
    std::vector<mca::Adapter> adapters_ = mca::active_adapters();
    std::vector<std::string> transports_;
    std::vector<std::string> devices_;
    std::string_view devices_from_;
    bool excludes_ = false;
};

}  // namespace farside::btl::uct
