#include "btl_verbs/device_filter.hpp"

#include <algorithm>

#include "btl_verbs/parameters.hpp"
#include "opal/error.hpp"
#include "opal/system.hpp"

namespace farside::btl::verbs {
namespace {

/// An entry may hold one range, as "mlx5_[0-3]:1" does.
bool entry_matches(std::string_view entry, std::string_view name) {
    const std::size_t open = entry.find('[');
    const std::size_t dash = entry.find('-', open);
    const std::size_t close = entry.find(']', dash);
    if (close == std::string_view::npos) return entry == name;

    const std::string_view suffix = entry.substr(close + 1);
    if (name.size() <= open + suffix.size() || !name.starts_with(entry.substr(0, open)) ||
        !name.ends_with(suffix)) {
        return false;
    }
    const auto first = mca::parse_number(entry.substr(open + 1, dash - open - 1));
    const auto last = mca::parse_number(entry.substr(dash + 1, close - dash - 1));
    const auto number = mca::parse_number(name.substr(open, name.size() - open - suffix.size()));
    return first && last && number && *first <= *number && *number <= *last;
}

}  // namespace

DeviceFilter::DeviceFilter() : entries_(parameters::if_include.get()), is_ours_(!entries_.empty()) {
    if (is_ours_) return;
    const std::string text = environment("UCX_NET_DEVICES").value_or("all");
    excludes_ = text.starts_with('^');
    if (text != "all") entries_ = mca::parse_list(text.substr(excludes_ ? 1 : 0));
}

bool DeviceFilter::lists(std::string_view name) const {
    return std::ranges::any_of(
        entries_, [&](const std::string& entry) { return entry_matches(entry, name); });
}

void DeviceFilter::check(const std::string& adapter, std::optional<unsigned> port) const {
    if (entries_.empty()) return;
    bool listed = lists(adapter);
    if (port) {
        listed = listed || lists(concat(adapter, ":", *port));
    } else if (!excludes_) {
        for (unsigned each = 1; each <= UINT8_MAX && !listed; ++each)
            listed = lists(concat(adapter, ":", each));
    }
    if (listed != excludes_) return;
    fail(Status::unreachable,
         is_ours_ ? "btl_verbs_if_include doesn't name it"
                  : "UCX_NET_DEVICES leaves it out; btl_verbs_if_include would override that");
}

}  // namespace farside::btl::verbs
