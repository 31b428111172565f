#pragma once

#include <chrono>

#include "mca/port/port.hpp"

namespace farside::btl {

/// Finds out which of several paths really lead to a peer: addresses can't tell a cabled port from
/// one that leads nowhere. A path is tried with an empty message, which its transport accepts only
/// once the two ends have met.
class RailProbe {
public:
    static constexpr std::uint8_t probe_tag = first_reserved_tag + 1;
    /// How long the first path has before the others are tried too, and how long any path has once
    /// another has shown that the peer is answering.
    static constexpr std::chrono::seconds patience{2};

    /// `paths` are those that could carry messages, best first.
    RailProbe(const std::vector<Path>& paths, ByteView address, Peer& peer);

    /// Tries the first path, and the others if `all` or if that one is late.
    void advance(bool all) noexcept;

    struct Trial {
        enum class Finding : std::uint8_t { none, open, dead };
        Path path;
        ByteView address;
        Endpoint* endpoint = nullptr;
        Finding finding = Finding::none;
    };
    /// The best path that isn't dead, which may have no finding yet. Null if all are.
    [[nodiscard]] const Trial* best() const noexcept;
    /// One that isn't part of the probe counts as open.
    [[nodiscard]] Trial::Finding finding(const Path& path) const noexcept;
    /// Whether a failure of `endpoint` is the probe's own affair, and none of the peer's.
    [[nodiscard]] bool doubts(const Endpoint& endpoint) const noexcept;
    [[nodiscard]] const Failure& last_failure() const noexcept { return last_failure_; }

private:
    using Clock = std::chrono::steady_clock;

    void probe(Trial& trial) noexcept;

    Peer& peer_;
    std::vector<Trial> trials_;
    std::optional<Clock::time_point> last_call_;
    Clock::duration elapsed_{};  ///< while paths were being tried; the next two are its readings
    std::optional<Clock::duration> all_tried_;
    std::optional<Clock::duration> first_open_;
    unsigned calls_waited_ = 0;  ///< since both of those
    Failure last_failure_;
};

}  // namespace farside::btl
