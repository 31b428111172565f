#include "btl_verbs/settings.hpp"

#include <algorithm>
#include <cstdlib>

#include "btl_verbs/parameters.hpp"
#include "opal/log.hpp"
#include "opal/system.hpp"

namespace farside::btl::verbs {
namespace {

std::optional<std::uint8_t> auto_or_byte(std::string_view name, const std::string& text,
                                         unsigned most) {
    if (lower_case(text) == "auto") return std::nullopt;
    const auto number = mca::parse_number(text);
    if (number && *number <= most) return static_cast<std::uint8_t>(*number);
    warn(concat(name, " is \"", text, "\", but must be auto or from 0 to ", most, "; using auto."));
    return std::nullopt;
}

/// Sites set UCX's variables to what their fabric needs, so those count where ours say `auto`.
std::optional<std::uint8_t> ours_or_ucxs(const mca::Text& ours, const char* ucxs, unsigned most) {
    if (const auto value = auto_or_byte(ours.name, ours.get(), most)) return value;
    return auto_or_byte(ucxs, environment(ucxs).value_or("auto"), most);
}

std::optional<std::uint16_t> read_partition() {
    const std::string text = lower_case(parameters::partition.get());
    if (text == "auto") return std::nullopt;
    char* end = nullptr;
    const unsigned long key = std::strtoul(text.c_str(), &end, 0);
    if (*end != '\0' || key == 0 || key > UINT16_MAX) {
        fail(Status::bad_argument, parameters::partition.name, " is \"", text,
             "\", but must be auto or from 0x0001 to 0xffff");
    }
    return static_cast<std::uint16_t>(key);
}

}  // namespace

Settings Settings::read(const Query& query) {
    Settings settings;
    settings.query = query;
    settings.partition = read_partition();
    if (const std::uint64_t pairs = parameters::queue_pairs.get())
        settings.one_queue_pair = pairs == 1;
    if (const std::uint64_t most = parameters::max_queue_pairs.get())
        settings.max_queue_pairs = most;
    settings.gid_index = ours_or_ucxs(parameters::gid_index, "UCX_IB_GID_INDEX", UINT8_MAX);
    settings.service_level = ours_or_ucxs(parameters::service_level, "UCX_IB_SL", 15).value_or(0);
    settings.traffic_class =
        ours_or_ucxs(parameters::traffic_class, "UCX_IB_TRAFFIC_CLASS", UINT8_MAX);
    settings.relaxed_ordering = parameters::relaxed_ordering.get();
    settings.ack_timeout = static_cast<std::uint8_t>(parameters::ack_timeout.get());
    const std::uint64_t credits = parameters::credits.get();
    for (std::size_t size_class = 0; size_class < size_classes; ++size_class) {
        settings.window[size_class] = std::max<std::uint8_t>(credits >> size_class, 1);
    }
    settings.window[ring_credit] = static_cast<std::uint8_t>(parameters::eager_slots.get());
    settings.max_message = static_cast<std::uint32_t>(parameters::max_message.get());
    settings.max_inline = static_cast<std::uint32_t>(parameters::max_inline.get());
    settings.buffered_peers = parameters::buffered_peers.get();
    settings.send_buffers = parameters::send_buffers.get();
    settings.eager_peers = parameters::eager_peers.get();
    settings.eager_threshold = parameters::eager_threshold.get();
    settings.connect_timeout = parameters::connect_timeout.get();
    return settings;
}

}  // namespace farside::btl::verbs
