#pragma once

#include <sched.h>

#include <atomic>
#include <ctime>

namespace farside {

inline void relax_cpu() noexcept {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

inline void prefetch_for_store(const void* address) noexcept {
#ifdef __x86_64__
    // The builtin would need a flag that tells the compiler of it. CPUs that lack it ignore it.
    asm("prefetchw %0" ::"m"(*static_cast<const char*>(address)));
#else
    __builtin_prefetch(address, 1);
#endif
}

/// Tries a contended lock a few times over some microseconds, and leaves its cache line alone in
/// between. The holder then gets several turns for each time that the line changes cores.
template <class Attempt>
auto retry_at_leisure(Attempt&& attempt) noexcept {
    for (unsigned pauses = 32;; pauses *= 2) {
        for (unsigned left = pauses; left != 0; --left) relax_cpu();
        if (auto outcome = attempt(); outcome || pauses == 128) return outcome;
    }
}

/// A fence, spelt so that ThreadSanitizer, which has none, accepts it.
inline void memory_fence(std::memory_order order) noexcept {
#ifdef __SANITIZE_THREAD__
    std::atomic<int> word{0};
    word.exchange(1, order);
#elif defined(__x86_64__)
    // The compiler's own locks the word at the top of the stack, which the next return has to load.
    if (order == std::memory_order_seq_cst)
        asm volatile("lock orl $0, -64(%%rsp)" ::: "memory", "cc");
    std::atomic_signal_fence(order);
#else
    std::atomic_thread_fence(order);
#endif
}

/// Paces a wait for a short critical section. Its holder may have lost this very core, and a yield
/// doesn't oblige the scheduler to run it, so the last resort is to sleep.
class Backoff {
public:
    void pause() noexcept {
        if (sleeping()) {
            constexpr timespec nap{0, 50'000};
            nanosleep(&nap, nullptr);
        } else if (++pauses_ < spins) {
            relax_cpu();
        } else {
            sched_yield();
        }
    }

    [[nodiscard]] bool sleeping() const noexcept { return pauses_ == spins + yields; }

private:
    static constexpr unsigned spins = 256;
    static constexpr unsigned yields = 64;
    unsigned pauses_ = 0;
};

}  // namespace farside
