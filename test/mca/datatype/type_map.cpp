#include "test/mca/datatype/type_map.hpp"

#include <array>

#include "test/mca/datatype/constructors.hpp"
#include "test/mca/datatype/elements.hpp"

namespace farside::test {
namespace {

/// One item. Consecutive ones never overlap if `extent` is at least the span of the data.
struct Shape {
    Ref<const Datatype> type;
    std::vector<std::int64_t> offsets;
    std::int64_t low = 0;
    std::int64_t high = 0;
    std::int64_t extent = 0;

    [[nodiscard]] std::int64_t span() const { return high - low; }

    void add(const Shape& item, std::int64_t displacement, std::size_t items = 1) {
        for (; items != 0 && !item.offsets.empty(); --items, displacement += item.extent) {
            low =
                offsets.empty() ? displacement + item.low : std::min(low, displacement + item.low);
            high = offsets.empty() ? displacement + item.high
                                   : std::max(high, displacement + item.high);
            for (const std::int64_t offset : item.offsets) offsets.push_back(displacement + offset);
        }
    }
};

Shape leaf(Element element) {
    const Facts facts = facts_of(element);
    return {Datatype::predefined(element), {0}, 0, facts.end, facts.extent};
}

TypeMap map_of(const Shape& item, std::size_t count) {
    Shape all;
    all.add(item, 0, count);
    return {item.type, count, std::move(all.offsets), all.low, all.high};
}

class Generator {
public:
    Generator(Random& random, Element element) : random_(random), leaf_(leaf(element)) {}

    std::size_t divisor_of(std::size_t number) {
        if (number == 0) return 1;
        for (int attempt = 0; attempt < 8; ++attempt) {
            const std::size_t divisor = 1 + random_.below(std::min<std::size_t>(number, 24));
            if (number % divisor == 0) return random_.one_in(2) ? divisor : number / divisor;
        }
        return number;
    }

    Shape shape(std::size_t elements, int depth) {
        if (depth == 0 && elements == 1) return leaf_;
        if (depth == 0) return contiguous(leaf_, elements);
        const std::size_t items = divisor_of(elements);
        switch (random_.below(6)) {
            case 0: return contiguous(shape(elements / items, depth - 1), items);
            case 1: return structure(elements, depth);
            case 2: return transposed(shape(elements / items, depth - 1), items);
            case 3: return indexed(shape(elements / items, depth - 1), items);
            default: return vector(shape(elements / items, depth - 1), items);
        }
    }

private:
    std::int64_t gap() {
        if (random_.one_in(2)) return 0;
        return random_.one_in(3) ? random_.between(1, 7) : leaf_.extent * random_.between(1, 2);
    }
    std::int64_t either_way(std::int64_t distance) {
        return random_.one_in(4) ? -distance : distance;
    }

    /// Names the layout of `shape`, with bounds of the generator's own choosing.
    Shape resized(Shape shape, const Datatype& type) {
        shape.extent = either_way(shape.span() + gap());
        shape.type = test::resized(type, shape.low - either_way(gap()), shape.extent);
        return shape;
    }

    Shape contiguous(const Shape& item, std::size_t items) {
        Shape result;
        result.add(item, 0, items);
        result.type = Datatype::contiguous(items, *item.type);
        result.extent = item.extent * static_cast<std::int64_t>(items);
        if (item.extent > 0 && !random_.one_in(4)) return result;
        return resized(result, *result.type);
    }

    Shape vector(const Shape& item, std::size_t items) {
        const std::size_t length = divisor_of(items);
        const std::int64_t stride =
            either_way(std::abs(item.extent) * static_cast<std::int64_t>(length) + gap());
        Shape result;
        for (std::size_t block = 0; block < items / length; ++block) {
            result.add(item, static_cast<std::int64_t>(block) * stride, length);
        }
        return resized(result, *test::hvector(items / length, length, stride, *item.type));
    }

    /// The columns of a matrix, one after another: items whose data interleave.
    Shape transposed(const Shape& item, std::size_t items) {
        const std::size_t columns = divisor_of(items);
        const std::int64_t pitch = item.extent * static_cast<std::int64_t>(columns);
        Shape column;
        for (std::size_t row = 0; row < items / columns; ++row) {
            column.add(item, static_cast<std::int64_t>(row) * pitch);
        }
        column.extent = item.extent;
        column.type =
            test::resized(*test::hvector(items / columns, 1, pitch, *item.type), 0, item.extent);
        Shape result;
        result.add(column, 0, columns);
        return resized(result, *Datatype::contiguous(columns, *column.type));
    }

    Shape indexed(const Shape& item, std::size_t items) {
        const bool regular = random_.one_in(3);
        const std::int64_t regular_gap = gap();
        const std::int64_t width = std::abs(item.extent);
        std::vector<test::Block> blocks;
        std::int64_t position = -gap() * 3;
        while (items != 0) {
            const std::size_t length = regular ? 1 : std::min(items, random_.below(4));
            const std::int64_t room = width * static_cast<std::int64_t>(length);
            blocks.push_back({item.extent < 0 ? position + room - width : position, length});
            position += room + (regular ? regular_gap : gap());
            items -= length;
        }
        if (random_.one_in(2)) random_.shuffle(blocks);
        Shape result;
        for (const auto& block : blocks) result.add(item, block.displacement, block.length);
        return resized(result, *test::hindexed(blocks, *item.type));
    }

    Shape structure(std::size_t elements, int depth) {
        const std::size_t in_first = random_.below(elements + 1);
        const Shape first = shape(in_first, depth - 1);
        const Shape second = shape(elements - in_first, depth - 1);
        const std::int64_t start = either_way(gap());
        const std::int64_t next = random_.one_in(3) ? start + first.low - second.high - gap()
                                                    : start + first.high - second.low + gap();
        const std::array<test::Field, 3> members{{{start, 1, first.type.get()},
                                                  {1000, 0, leaf_.type.get()},
                                                  {next, 1, second.type.get()}}};
        Shape result;
        result.add(first, start);
        result.add(second, next);
        return resized(result, *test::structure(members));
    }

    Random& random_;
    Shape leaf_;
};

}  // namespace

TypeMap plain_map(Element element, std::size_t elements) { return map_of(leaf(element), elements); }

TypeMap random_map(Random& random, Element element, std::size_t elements, int depth) {
    Generator generator(random, element);
    if (elements == 0 && random.one_in(2)) return map_of(generator.shape(3, depth), 0);
    const std::size_t count = generator.divisor_of(elements);
    return map_of(generator.shape(elements / count, depth), count);
}

}  // namespace farside::test
