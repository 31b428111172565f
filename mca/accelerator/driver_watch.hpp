#pragma once

#include <atomic>

namespace farside::accelerator {

/// Tells by one word that the program has no GPU driver. The word is the loader's link from the
/// last library that it had loaded to the next, so a new library shows at once.
class DriverWatch {
public:
    /// One that is never quiet.
    DriverWatch() noexcept = default;
    explicit DriverWatch(const void* const* word) noexcept : word_(word) {}
    DriverWatch(const DriverWatch& other) noexcept : word_(other.word()) {}
    DriverWatch& operator=(const DriverWatch& other) noexcept {
        if (word() != other.word()) word_.store(other.word(), std::memory_order_release);
        return *this;
    }
    /// For a program that has promised to pass only host memory.
    static DriverWatch always_quiet() noexcept { return DriverWatch(&null_word); }

    /// If not, look_for_drivers() gives the watch to go on with.
    [[nodiscard, gnu::always_inline]] bool is_quiet() const noexcept {
        return __atomic_load_n(word(), __ATOMIC_RELAXED) == nullptr;
    }

private:
    static constexpr const void* null_word = nullptr;
    static constexpr const void* set_word = &null_word;

    [[nodiscard, gnu::always_inline]] const void* const* word() const noexcept {
        return word_.load(std::memory_order_acquire);
    }

    std::atomic<const void* const*> word_{&set_word};
};

}  // namespace farside::accelerator
