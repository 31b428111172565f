#pragma once

// Random datatypes, each beside the naive type map that says what it means.

#include <cstdint>
#include <vector>

#include "mca/datatype/datatype.hpp"
#include "test/mca/datatype/random.hpp"

namespace farside::test {

/// `count` items of a type, and where their elements are.
struct TypeMap {
    Ref<const Datatype> type;
    std::size_t count = 1;
    std::vector<std::int64_t> offsets;  ///< of every element, in order
    std::int64_t low = 0;               ///< all elements lie in [low, high)
    std::int64_t high = 0;
};

/// `elements` consecutive elements, as that many of the predefined type.
TypeMap plain_map(Element element, std::size_t elements);

/// Exactly `elements` elements, none overlapping another, in types nested up to `depth` deep, with
/// gaps, empty blocks, interleaved items, and negative displacements, strides, bounds and extents.
TypeMap random_map(Random& random, Element element, std::size_t elements, int depth);

}  // namespace farside::test
