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
