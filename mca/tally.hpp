#pragma once

#include <atomic>

#include "mca/statistics.hpp"

namespace farside::osc {

/// The live form of Statistics. Counting takes a locked instruction only if threads can race.
class Tally {
public:
    explicit Tally(bool several_threads) noexcept : several_threads_(several_threads) {}

    [[gnu::always_inline]] void count(Kind kind, Path path, std::size_t bytes) noexcept {
        Traffic& traffic =
            totals_.traffic[static_cast<std::size_t>(kind)][static_cast<std::size_t>(path)];
        if (several_threads_) [[unlikely]] {
            add_atomically(traffic.operations, 1);
            add_atomically(traffic.bytes, bytes);
        } else {
            traffic.operations += 1;
            traffic.bytes += bytes;
        }
    }
    void count_wait(std::uint64_t nanoseconds) noexcept {
        add_atomically(totals_.wait_nanoseconds, nanoseconds);
    }
    void count_error() noexcept { add_atomically(totals_.errors, 1); }

    [[nodiscard]] Statistics read() const noexcept {
        Statistics copy{
            {}, load_atomically(totals_.wait_nanoseconds), load_atomically(totals_.errors)};
        for (std::size_t kind = 0; kind < kind_names.size(); ++kind) {
            for (std::size_t path = 0; path < path_names.size(); ++path) {
                Traffic& traffic = totals_.traffic[kind][path];
                copy.traffic[kind][path] = {load_atomically(traffic.operations),
                                            load_atomically(traffic.bytes)};
            }
        }
        return copy;
    }

private:
    static void add_atomically(std::uint64_t& total, std::uint64_t amount) noexcept {
        std::atomic_ref(total).fetch_add(amount, std::memory_order_relaxed);
    }
    static std::uint64_t load_atomically(std::uint64_t& total) noexcept {
        return std::atomic_ref(total).load(std::memory_order_relaxed);
    }

    const bool several_threads_;
    mutable Statistics totals_;  // std::atomic_ref can't refer to a constant
};

}  // namespace farside::osc
