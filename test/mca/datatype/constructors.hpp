#pragma once

// MPI's type constructors, for tests that run without an MPI.

#include <span>

#include "mca/datatype/builder.hpp"

namespace farside::test {

struct Block {
    std::ptrdiff_t displacement;
    std::size_t length;
};

struct Field {
    std::ptrdiff_t displacement;
    std::size_t length;
    const Datatype* type;
};

inline Ref<const Datatype> hvector(std::size_t count, std::size_t length, std::ptrdiff_t stride,
                                   const Datatype& type) {
    Datatype::Builder builder;
    builder.add(*Datatype::contiguous(length, type), 0, length == 0 ? 0 : count, stride);
    return builder.finish();
}

inline Ref<const Datatype> hindexed(std::span<const Block> blocks, const Datatype& type) {
    Datatype::Builder builder;
    builder.add(type, 0, 0);  // names the element, should there be no block
    for (const Block& block : blocks) builder.add(type, block.displacement, block.length);
    return builder.finish();
}

/// Adds no padding for alignment: resize the result to get some.
inline Ref<const Datatype> structure(std::span<const Field> fields) {
    Datatype::Builder builder;
    for (const Field& field : fields) builder.add(*field.type, field.displacement, field.length);
    return builder.finish();
}

inline Ref<const Datatype> resized(const Datatype& type, std::ptrdiff_t lb, std::ptrdiff_t extent) {
    Datatype::Builder builder;
    builder.add(type, 0, 1);
    return builder.finish(lb, extent);
}

}  // namespace farside::test
