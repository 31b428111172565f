#pragma once

#include <optional>
#include <string>
#include <vector>

namespace farside::btl::verbs {

/// The adapters and ports that the user allows: by btl_verbs_if_include, or else by
/// UCX_NET_DEVICES.
class DeviceFilter {
public:
    DeviceFilter();

    /// Throws, naming the setting, unless that port is allowed; with no port, unless any may be.
    void check(const std::string& adapter, std::optional<unsigned> port = std::nullopt) const;
    /// Whether what is allowed was named to verbs itself. UCX would reach it by another interface.
    [[nodiscard]] bool is_ours() const noexcept { return is_ours_; }

private:
    [[nodiscard]] bool lists(std::string_view name) const;

    std::vector<std::string> entries_;  ///< empty if all are allowed
    bool is_ours_ = false;
    bool excludes_ = false;
};

}  // namespace farside::btl::verbs
