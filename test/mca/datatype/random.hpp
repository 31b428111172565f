#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

namespace farside::test {

/// SplitMix64. Unlike <random>'s distributions, a seed means the same with every C++ library.
class Random {
public:
    explicit Random(std::uint64_t seed) : state_(seed) {}

    std::uint64_t word() {
        std::uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
        mixed = (mixed ^ mixed >> 30U) * 0xBF58476D1CE4E5B9;
        mixed = (mixed ^ mixed >> 27U) * 0x94D049BB133111EB;
        return mixed ^ mixed >> 31U;
    }
    std::size_t below(std::size_t bound) { return word() % bound; }
    /// Both ends included.
    int between(int low, int high) { return low + static_cast<int>(below(high - low + 1)); }
    bool one_in(std::size_t odds) { return below(odds) == 0; }

    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }
    template <class Container>
    const auto& pick(const Container& choices) {
        return choices[below(choices.size())];
    }
    template <class T>
    void shuffle(std::vector<T>& items) {
        for (std::size_t left = items.size(); left > 1; --left) {
            std::swap(items[left - 1], items[below(left)]);
        }
    }
    std::vector<std::byte> bytes(std::size_t size) {
        std::vector<std::byte> result(size);
        for (std::size_t at = 0; at < size; at += 8) {
            const std::uint64_t bits = word();
            std::memcpy(&result[at], &bits, std::min<std::size_t>(8, size - at));
        }
        return result;
    }

private:
    std::uint64_t state_;
};

}  // namespace farside::test
