#pragma once

#include <atomic>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>

#include "mca/statistics.hpp"
#include "opal/bytes.hpp"

namespace farside::osc {

/// The live form of Statistics. Each thread counts on a sheet of its own, so that none takes a
/// locked instruction or a cache line from another.
class Counters {
public:
    struct PerThread {
        [[gnu::always_inline]] void count(Kind kind, Path path, std::size_t bytes) noexcept {
            Traffic& totals =
                traffic[static_cast<std::size_t>(kind)][static_cast<std::size_t>(path)];
            add(totals.operations, 1);
            add(totals.bytes, bytes);
        }

        // For calls that programs spin on.
        unsigned skips_left;     ///< before the next look at the clock
        unsigned skips_later;    ///< after that, unless it has moved
        unsigned skips_allowed;  ///< both, as of the last progress
        unsigned clock;          ///< likewise
        decltype(Statistics::traffic) traffic;
        std::array<std::byte, cache_line> gap;
    };

    void allow_threads() {
        if (threads_) return;
        // From calloc, so that unused sheets cost no pages.
        threads_.reset(static_cast<ThreadTable*>(std::calloc(1, sizeof(ThreadTable))));
        if (!threads_) throw std::bad_alloc();
    }

    /// The calling thread's.
    [[gnu::always_inline]] PerThread& own() noexcept { return threads_ ? threads_->find() : only_; }

    [[gnu::always_inline]] void count(Kind kind, Path path, std::size_t bytes) noexcept {
        own().count(kind, path, bytes);
    }
    void count_wait(std::uint64_t nanoseconds) noexcept { wait_nanoseconds_ += nanoseconds; }
    void count_error() noexcept { ++errors_; }

    [[nodiscard]] Statistics read() const noexcept {
        Statistics sum{{}, wait_nanoseconds_, errors_};
        add_up(only_, sum);
        for (std::size_t index = 0; threads_ && index < ThreadTable::size; ++index) {
            if (threads_->owners[index].load()) add_up(threads_->per_thread[index], sum);
        }
        return sum;
    }

    std::atomic<bool> times_waits{false};

private:
    /// By thread pointer: thread-local storage would cost a plugin a call, or room in the static
    /// block that the program may need. A new thread mostly has the pointer of one that has ended.
    /// Past some thousand pointers, threads share sheets, and may lose counts.
    struct ThreadTable {
        static constexpr unsigned bits = 12;
        static constexpr std::size_t size = std::size_t{1} << bits;
        static constexpr std::size_t most_probes = 64;

        [[gnu::always_inline]] PerThread& find() noexcept {
            void* const thread = __builtin_thread_pointer();
            std::size_t index =
                reinterpret_cast<std::uintptr_t>(thread) * 0x9E3779B97F4A7C15U >> (64 - bits);
            for (std::size_t left = most_probes;; index = (index + 1) % size) {
                void* owner = owners[index].load(std::memory_order_relaxed);
                if (owner == thread) [[likely]]
                    return per_thread[index];
                if (owner ? --left == 0 : owners[index].compare_exchange_strong(owner, thread))
                    return per_thread[index];
            }
        }

        std::array<std::atomic<void*>, size> owners;
        std::array<PerThread, size> per_thread;
    };

    static std::uint64_t peek(std::uint64_t& total) noexcept {
        return std::atomic_ref(total).load(std::memory_order_relaxed);
    }
    [[gnu::always_inline]] static void add(std::uint64_t& total, std::uint64_t amount) noexcept {
        std::atomic_ref(total).store(peek(total) + amount, std::memory_order_relaxed);
    }
    static void add_up(PerThread& own, Statistics& sum) noexcept {
        for (std::size_t kind = 0; kind < kind_names.size(); ++kind) {
            for (std::size_t path = 0; path < path_names.size(); ++path) {
                sum.traffic[kind][path].operations += peek(own.traffic[kind][path].operations);
                sum.traffic[kind][path].bytes += peek(own.traffic[kind][path].bytes);
            }
        }
    }

    std::unique_ptr<ThreadTable, decltype(&std::free)> threads_{nullptr, std::free};
    mutable PerThread only_{};  // std::atomic_ref can't refer to a constant
    std::atomic<std::uint64_t> wait_nanoseconds_{0};
    std::atomic<std::uint64_t> errors_{0};
};

}  // namespace farside::osc
