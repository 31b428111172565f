#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <optional>

#include "mca/btl.hpp"

namespace farside::osc {

enum class Direction : std::uint8_t { put, get };

/// What else is going on between two ranks, as far as it bears on the choice of protocol.
enum class Situation : std::uint8_t {
    passive,           ///< the target may be computing
    flushing_locally,  ///< the same, and the program waits only for its buffers
    active,            ///< a signal will follow, on which a message can ride
    behind_messages,   ///< RDMA would have to wait until earlier messages are confirmed
};

/// The one place that chooses between messages and RDMA. Each link has one, built from what its
/// transport offers.
class ProtocolTable {
public:
    ProtocolTable(const btl::Capabilities& transport, bool allows_rdma) noexcept;

    /// Anything shorter goes by message, whatever the situation.
    [[nodiscard]] std::size_t shortest_rdma(Direction direction) const noexcept {
        return row(direction, Situation::passive).size;
    }
    /// For a put or get of `size` bytes. `by_message`: how many have gone that way since the last
    /// synchronisation.
    [[nodiscard]] bool prefers_rdma(Direction direction, Situation situation, std::size_t size,
                                    std::size_t by_message) const noexcept {
        const Threshold& threshold = row(direction, situation);
        return size >= threshold.size && size + by_message >= threshold.total;
    }

    std::size_t message_size;    ///< the largest body that is worth sending at once
    std::size_t shortest_block;  ///< on average, for strided data to go by RDMA
    /// Anything shorter is not worth asking the target for a key, in a burst.
    std::size_t worth_a_query;
    bool has_atomics;  ///< in hardware, for locks

    // Within a node no constant would do: the threshold depends on the CPU, the kernel, how far
    // apart the cores are, and whether the target polls. So now and then the operations up to the
    // program's own next synchronisation all go one way, and are timed. Nothing waits for that.

    struct Trial {
        [[nodiscard]] bool covers(Direction way, std::size_t size) const noexcept {
            return way == direction && band_of(size) == band;
        }

        Direction direction;
        unsigned band;
        bool by_rdma;
        std::size_t bytes = 0;
        std::chrono::steady_clock::time_point start{};
    };
    /// Counts an operation that follows no unfinished one. Returns a trial if one is due.
    std::optional<Trial> begin_trial(Direction direction, std::size_t size) noexcept;
    void end_trial(const Trial& trial, std::chrono::nanoseconds time) noexcept;

private:
    struct Threshold {
        std::size_t size;
        std::size_t total;
    };
    /// Of sizes, each twice the last.
    struct Band {
        std::array<float, 2> cost{};  ///< the least nanoseconds a byte, by message and by RDMA
        std::uint16_t until_trials = 8;
        std::uint16_t interval = 32;
        std::uint8_t trials = 0;
    };
    // Shorter operations are best in a message, and longer ones by a copy that the target joins in.
    static constexpr std::size_t first_band = 1024;
    static constexpr unsigned bands = 7;

    static unsigned band_of(std::size_t size) noexcept {
        return size <= first_band ? bands : std::bit_width((size - 1) / first_band) - 1;
    }
    [[nodiscard]] const Threshold& row(Direction direction, Situation situation) const noexcept {
        return rows_[static_cast<std::size_t>(direction)][static_cast<std::size_t>(situation)];
    }

    std::array<std::array<Threshold, 4>, 2> rows_;
    bool is_timed_;
    std::array<std::array<Band, bands>, 2> bands_{};
};

}  // namespace farside::osc
