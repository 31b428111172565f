#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "mca/datatype/datatype.hpp"

namespace farside::insight {

/// Bytes [low, high) of a rank's window, or of this process.
struct ByteRange {
    std::int64_t low;
    std::int64_t high;
};

enum class Use : std::uint8_t { read, write, atomic_read, atomic_write };

constexpr bool writes(Use use) noexcept { return use == Use::write || use == Use::atomic_write; }

/// What one operation does to one piece of memory.
struct Access {
    Use use = Use::read;
    Element element = Element::mixed;  ///< for atomic uses
    std::vector<ByteRange> blocks;
};

/// Which bytes unfinished operations use. For each use it knows only a byte's latest user, which
/// keeps the cost of an operation independent of how many came before.
template <class User>
class AccessMap {
public:
    struct Conflict {
        User* other;
        ByteRange bytes;
        bool both_atomic;
    };

    /// The first conflict of `access` with a user for whom `counts(user)`.
    [[nodiscard]] std::optional<Conflict> find(const Access& access, auto counts) const {
        for (const Use use : {Use::write, Use::atomic_write, Use::read, Use::atomic_read}) {
            const Spans& spans = by_use_[static_cast<std::size_t>(use)];
            if (spans.empty() || (!writes(use) && !writes(access.use))) continue;
            const bool both_atomic = std::min(use, access.use) >= Use::atomic_read;
            for (const ByteRange& block : access.blocks) {
                auto span = spans.upper_bound(block.low);
                for (unsigned tries = most_tries;
                     tries != 0 && span != spans.end() && span->second.low < block.high;
                     --tries, ++span) {
                    const auto& [high, entry] = *span;
                    if (counts(*entry.user) && !(both_atomic && entry.suits(access.element, block)))
                        return Conflict{
                            entry.user,
                            {std::max(entry.low, block.low), std::min(high, block.high)},
                            both_atomic};
                }
            }
        }
        return std::nullopt;
    }

    void add(const Access& access, User& user) {
        Spans& spans = by_use_[static_cast<std::size_t>(access.use)];
        for (const ByteRange& block : access.blocks) {
            auto span = spans.upper_bound(block.low);
            if (span != spans.end() && span->second.low < block.low) {
                spans.emplace_hint(span, block.low, span->second);
                span->second.low = block.low;
            }
            while (span != spans.end() && span->first <= block.high) span = spans.erase(span);
            if (span != spans.end()) span->second.low = std::max(span->second.low, block.high);
            spans.emplace_hint(span, block.high, Span{block.low, block.low, access.element, &user});
        }
    }

    /// Users must leave in the order in which they came, or the cost grows.
    void remove(const Access& access, const User& user) noexcept {
        Spans& spans = by_use_[static_cast<std::size_t>(access.use)];
        for (const ByteRange& block : access.blocks) {
            for (auto span = spans.upper_bound(block.low);
                 span != spans.end() && span->second.low < block.high;)
                span = span->second.user == &user ? spans.erase(span) : std::next(span);
        }
    }

private:
    static constexpr unsigned most_tries = 8;

    struct Span {
        std::int64_t low;
        std::int64_t first_element;
        Element element;
        User* user;

        /// Accumulates are atomic with each other only on the very same elements. Signedness
        /// changes no sum.
        [[nodiscard]] bool suits(Element other, const ByteRange& block) const noexcept {
            if (std::max(element, other) == Element::mixed) return true;
            const auto size = static_cast<std::int64_t>(element_size(element));
            const bool alike = element == other || (std::max(element, other) <= Element::uint64 &&
                                                    element_size(element) == element_size(other));
            return alike && (block.low - first_element) % size == 0;
        }
    };
    using Spans = std::map<std::int64_t, Span>;  ///< disjoint, by their ends

    std::array<Spans, 4> by_use_;
};

}  // namespace farside::insight
