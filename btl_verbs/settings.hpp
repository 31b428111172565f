#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "btl_verbs/wire.hpp"

namespace farside::btl::verbs {

/// The parameters, as read by one discovery. Where one is unset, the adapter decides.
struct Settings {
    static Settings read(const Query& query);

    /// The longest payload in a size class.
    [[nodiscard]] std::size_t capacity(std::size_t size_class) const noexcept {
        if (size_class == small_class) return small_frame - frame_overhead;
        return size_class + 1 < size_classes ? 4096 : max_message;
    }
    /// The smallest class for a payload of at most `max_message` bytes.
    [[nodiscard]] std::size_t class_of(std::size_t size) const noexcept {
        std::size_t size_class = small_class;
        while (size > capacity(size_class)) ++size_class;
        return size_class;
    }

    Query query;
    std::optional<std::uint8_t> gid_index;
    std::optional<std::uint16_t> partition;
    std::optional<bool> one_queue_pair;
    std::optional<std::size_t> max_queue_pairs;
    std::optional<std::uint8_t> traffic_class;
    std::uint8_t service_level = 0;
    std::uint8_t ack_timeout = 0;
    bool relaxed_ordering = false;
    Credits window{};  ///< what each peer may send ahead
    std::uint32_t max_message = 0;
    std::uint32_t max_inline = 0;
    std::size_t buffered_peers = 0;
    std::size_t send_buffers = 0;
    std::size_t eager_peers = 0;
    std::size_t eager_threshold = 0;
    std::chrono::seconds connect_timeout{};
};

}  // namespace farside::btl::verbs
