#pragma once

#include <atomic>

namespace farside::accelerator {

/// Tells by one word that the program has no GPU driver. The word is the loader's link from the
/// last library in its list to the next, so a new library shows at once. A WatchRegistration keeps
/// it there; without one it is always quiet.
class DriverWatch {
public:
    using Word = const void*;
    static constexpr Word null_word = nullptr;
    static constexpr Word set_word = &null_word;

    constexpr explicit DriverWatch(const Word* word = &null_word) noexcept : word_(word) {}

    /// If not, ask has_any_driver().
    [[nodiscard, gnu::always_inline]] bool is_quiet() const noexcept {
        return __atomic_load_n(word(), __ATOMIC_RELAXED) == nullptr;
    }
    [[nodiscard, gnu::always_inline]] const Word* word() const noexcept {
        return word_.load(std::memory_order_acquire);
    }
    void point_at(const Word* word) noexcept { word_ = word; }

private:
    std::atomic<const Word*> word_;
};

}  // namespace farside::accelerator
