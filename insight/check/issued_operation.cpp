#include "insight/check/issued_operation.hpp"

#include "mca/datatype/cursor.hpp"

namespace farside::insight {
namespace {

constexpr std::size_t most_blocks = 1U << 14U;

/// Those of the first `size` bytes of data.
void add_blocks(std::vector<ByteRange>& blocks, std::int64_t start, const Datatype& type,
                std::size_t count, std::size_t size) {
    size = std::min(size, count * type.size());
    if (size == 0) return;
    for (Cursor cursor(type, count); size != 0 && blocks.size() < most_blocks;) {
        const Run run = cursor.next(size);
        size -= run.bytes();
        for (std::uint64_t index = 0; index < run.count && blocks.size() < most_blocks; ++index) {
            const std::int64_t low =
                start + run.offset + static_cast<std::int64_t>(index) * run.stride;
            blocks.push_back({low, low + static_cast<std::int64_t>(run.length)});
        }
    }
}

void add_blocks(std::vector<ByteRange>& blocks, const osc::Buffer& buffer, std::size_t size) {
    add_blocks(blocks, reinterpret_cast<std::intptr_t>(buffer.address), *buffer.type, buffer.count,
               size);
}

}  // namespace

IssuedOperation make_operation(const Statement& statement, const Arguments& arguments,
                               std::uint32_t displacement_unit) {
    const auto& [target, use, sources, result] = arguments;
    const std::size_t size = arguments.bytes();
    // Elements with holes or padding are never compared.
    const Element element = target.type->element();
    IssuedOperation operation{statement,
                              target.rank,
                              {use, element < Element::int16_int32 ? element : Element::mixed, {}},
                              {Use::read, Element::mixed, {}},
                              {Use::write, Element::mixed, {}},
                              {},
                              {}};
    add_blocks(operation.target.blocks, target.displacement * displacement_unit, *target.type,
               target.count, size);
    for (const auto& source : sources) {
        if (source) add_blocks(operation.source.blocks, *source, size);
    }
    if (result) add_blocks(operation.result.blocks, *result, size);
    return operation;
}

}  // namespace farside::insight
