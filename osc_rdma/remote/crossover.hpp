#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace farside::osc {

/// Learns whether messages or a single copy are quicker to a neighbour, for each direction and band
/// of sizes. No constant would do: it depends on the CPU, the kernel, how far apart the two cores
/// are, which of them has the data in its cache, and whether the target polls. So now and then a
/// few operations in a row are timed to their end, each way.
class Crossover {
public:
    struct Choice {
        bool rdma;
        bool timed;  ///< record() must follow
    };

    /// Shorter operations are best in a message, and longer ones by a copy that the target joins
    /// in.
    static bool covers(std::size_t size) noexcept { return size > least && size <= least << bands; }

    /// `guess` stands until there are timings. `in_burst`: earlier operations are still unflushed.
    [[nodiscard]] Choice choose(bool put, std::size_t size, bool in_burst, bool guess) noexcept;
    void record(bool put, std::size_t size, bool rdma, std::chrono::nanoseconds time) noexcept;

private:
    static constexpr std::size_t least = 1024;
    static constexpr unsigned bands = 7;

    struct Band {
        std::array<float, 2> cost{};  ///< nanoseconds a byte, by messages and by RDMA; 0 if unknown
        std::uint16_t until_trial = 8;
        std::uint16_t interval = 32;
        std::uint8_t samples = 0;  ///< begun in this trial
    };

    Band& band(bool put, std::size_t size) noexcept;

    std::array<std::array<Band, bands>, 2> bands_{};
};

}  // namespace farside::osc
