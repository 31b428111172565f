#pragma once

// What MPI's elements and operations mean, said again in C++'s own types, one element at a time.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "mca/datatype/datatype.hpp"
#include "test/mca/datatype/random.hpp"

namespace farside::test {

struct Facts {
    std::int64_t extent;
    std::int64_t end;        ///< of the last byte of data
    std::int64_t hole = 0;   ///< where the bytes that belong to no field start
    std::int64_t after = 0;  ///< and where they end

    [[nodiscard]] bool is_data(std::int64_t byte) const { return byte < hole || byte >= after; }
};

Facts facts_of(Element element);

/// Those that MPI allows on C's types.
std::vector<Op> operations_on(Element element);

/// Integers get any bits. Floating-point values are small whole numbers, and indices repeat.
void write_random(Random& random, Element element, std::byte* to);

/// Copies the fields, and not the hole.
void copy_element(Element element, std::byte* to, const std::byte* from);

/// target = target OP operand.
void combine(Op op, Element element, std::byte* target, const std::byte* operand);

}  // namespace farside::test
