// Layouts, cursors and the kernels that copy and reduce, against naive type maps.

#include <gtest/gtest.h>

#include <limits>

#include "mca/datatype/builder.hpp"
#include "mca/datatype/copy.hpp"
#include "mca/datatype/numbers.hpp"
#include "mca/datatype/reduce.hpp"
#include "opal/bytes.hpp"
#include "opal/error.hpp"
#include "test/mca/datatype/constructors.hpp"
#include "test/mca/datatype/elements.hpp"
#include "test/mca/datatype/type_map.hpp"

namespace farside::test {
namespace {

using Layout = Ref<const Datatype>;
constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

Element any_element(Random& random) { return static_cast<Element>(random.below(element_count)); }

TypeMap any_map(Random& random, Element element, std::size_t elements) {
    return random_map(random, element, elements, random.between(0, 7));
}

std::vector<std::int64_t> data_bytes(const TypeMap& map, Element element) {
    const Facts facts = facts_of(element);
    std::vector<std::int64_t> bytes;
    for (const std::int64_t offset : map.offsets) {
        for (std::int64_t byte = 0; byte < facts.end; ++byte) {
            if (facts.is_data(byte)) bytes.push_back(offset + byte);
        }
    }
    return bytes;
}

/// The next run as offset, length, count and stride.
using Quadruple = std::array<std::int64_t, 4>;
Quadruple next_run(Cursor& cursor, std::size_t limit = no_limit) {
    const Run run = cursor.next(limit);
    return {run.offset, static_cast<std::int64_t>(run.length), static_cast<std::int64_t>(run.count),
            run.stride};
}

Quadruple first_run(const Layout& type, std::size_t count = 1) {
    Cursor cursor(*type, count);
    return next_run(cursor);
}

TEST(Cursor, VisitsTheTypeMapInOrderUnderAnyLimits) {
    for (std::uint64_t seed = 0; seed < 3000; ++seed) {
        Random random(seed);
        const Element element = any_element(random);
        const TypeMap map = any_map(random, element, random.below(200));
        const auto expected = data_bytes(map, element);
        ASSERT_EQ(map.type->size() * map.count, expected.size()) << "seed " << seed;
        ASSERT_EQ(map.type->element(), element) << "seed " << seed;
        if (map.count == 1) {
            ASSERT_EQ(map.type->true_lb(), map.low) << "seed " << seed;
            ASSERT_EQ(map.type->true_ub(), map.high) << "seed " << seed;
        }

        std::vector<std::int64_t> visited;
        Cursor cursor(*map.type, map.count);
        while (visited.size() < expected.size()) {
            const std::size_t limit = random.one_in(2) ? no_limit : 1 + random.below(50);
            Cursor moved = std::move(cursor);
            const auto [offset, length, count, stride] = next_run(moved, limit);
            cursor = std::move(moved);
            ASSERT_LT(static_cast<std::size_t>(length * count) - 1, limit) << "seed " << seed;
            for (std::int64_t byte = 0; byte < length * count; ++byte) {
                visited.push_back(offset + byte / length * stride + byte % length);
            }
        }
        ASSERT_TRUE(visited == expected) << "seed " << seed;
    }
}

TEST(Layout, MergesWhatIsAdjacentOrRegular) {
    const Layout real = Datatype::predefined(Element::float64);
    EXPECT_TRUE(test::hvector(5, 3, 24, *real)->dense());
    EXPECT_FALSE(test::hvector(5, 1, -8, *real)->dense());
    EXPECT_EQ(first_run(test::resized(*real, 0, 24), 7), (Quadruple{0, 8, 7, 24}));
    EXPECT_EQ(first_run(test::hvector(4, 2, 0, *real)), (Quadruple{0, 16, 4, 0}));

    const Layout column = test::hvector(4, 1, 80, *real);
    EXPECT_EQ(first_run(test::hvector(3, 1, 320, *column)), (Quadruple{0, 8, 12, 80}));
    EXPECT_EQ(first_run(test::resized(*column, 0, 320), 3), (Quadruple{0, 8, 12, 80}));

    const std::vector<test::Block> split{{-64, 1}, {-56, 1}, {7, 0}, {0, 2}, {64, 1}, {72, 1}};
    EXPECT_EQ(first_run(test::hindexed(split, *real)), (Quadruple{-64, 16, 3, 64}));
    const std::vector<test::Block> shifted{{16, 2}};
    EXPECT_FALSE(test::hindexed(shifted, *real)->dense());
    EXPECT_EQ(first_run(test::hindexed(shifted, *real), 3), (Quadruple{16, 48, 1, 0}));
}

TEST(Layout, BoundsEncloseThoseOfThePieces) {
    const Layout item = test::resized(*Datatype::predefined(Element::int32), -4, 12);
    const Layout backwards = test::hvector(3, 2, -100, *item);
    EXPECT_EQ(backwards->lb(), -204);
    EXPECT_EQ(backwards->extent(), 224);
    EXPECT_EQ(backwards->true_lb(), -200);
    EXPECT_EQ(backwards->true_ub(), 16);
}

TEST(Layout, TakesTenMillionBlocks) {
    constexpr std::int64_t blocks = 10'000'000;
    const Layout byte = Datatype::predefined(Element::uint8);
    Datatype::Builder regular;
    Datatype::Builder irregular;
    for (std::int64_t block = 0; block < blocks; ++block) {
        regular.add(*byte, block * 3, 2);
        irregular.add(*byte, block * 3 + block % 2, 1);
    }
    EXPECT_EQ(first_run(regular.finish()), (Quadruple{0, 2, blocks, 3}));

    const Layout type = irregular.finish();
    Cursor cursor(*type, 1);
    std::int64_t block = 0;
    while (block < blocks && cursor.next(1).offset == block * 3 + block % 2) ++block;
    EXPECT_EQ(block, blocks);
}

TEST(Layout, NeverExpandsCounts) {
    constexpr std::int64_t mega = 1 << 20;
    const Layout row = test::hvector(mega, 1, 2, *Datatype::predefined(Element::uint8));
    const Layout cube =
        test::hvector(mega, 1, -4 * mega * mega, *test::hvector(mega, 1, 3 * mega, *row));
    EXPECT_EQ(cube->size(), std::size_t{1} << 60U);
    Cursor cursor(*cube, 1);
    for (std::int64_t index = 0; index < mega; ++index) cursor.next(no_limit);
    EXPECT_EQ(next_run(cursor), (Quadruple{-4 * mega * mega, 1, mega, 2}));
    EXPECT_THROW(test::hvector(16, 1, 0, *cube), Error);
    EXPECT_THROW(test::hvector(4, 1, std::int64_t{1} << 62U, *row), Error);

    Layout doubled = row;
    for (int level = 0; level < 30; ++level) {
        const std::vector<test::Field> twice{{0, 1, doubled.get()},
                                             {doubled->extent(), 1, row.get()},
                                             {doubled->extent() + 3 * mega, 1, doubled.get()}};
        doubled = test::structure(twice);
    }
    EXPECT_EQ(doubled->size(), static_cast<std::size_t>(mega * (2048 * mega - 1)));
    EXPECT_EQ(first_run(doubled)[1], 1);
}

TEST(Layout, KnowsWhatItsElementsAllow) {
    for (std::size_t index = 0; index < element_count; ++index) {
        const auto element = static_cast<Element>(index);
        const Layout type = Datatype::predefined(element);
        EXPECT_EQ(type->extent(), facts_of(element).extent);
        EXPECT_EQ(type->by_element().size(), static_cast<std::size_t>(facts_of(element).end));
        const auto allowed = operations_on(element);
        for (std::size_t number = 0; number < op_count; ++number) {
            const auto op = static_cast<Op>(number);
            const bool expected = std::count(allowed.begin(), allowed.end(), op) != 0;
            EXPECT_EQ(type->allows(op), expected);
            EXPECT_EQ(find_reducer(op, element) != nullptr, expected);
            EXPECT_EQ(find_reducer(op, Element::mixed), nullptr);
        }
    }
    const Layout integer = Datatype::predefined(Element::int32);
    const Layout real = Datatype::predefined(Element::float32);
    EXPECT_TRUE(integer->comparable());
    EXPECT_FALSE(real->comparable());
    EXPECT_FALSE(Datatype::contiguous(1, *integer)->comparable());
    std::vector<test::Field> members{{0, 1, real.get()}, {4, 1, integer.get()}};
    EXPECT_EQ(test::structure(members)->element(), Element::mixed);
    EXPECT_FALSE(test::structure(members)->allows(Op::replace));
    members.front().length = 0;
    EXPECT_TRUE(test::structure(members)->allows(Op::bxor));
}

TEST(Copy, SmallSizesMayOverlap) {
    Random random(1);
    for (std::size_t size = 0; size <= 70; ++size) {
        for (std::size_t to = 0; to <= 40; ++to) {
            Bytes actual = random.bytes(120);
            Bytes expected = actual;
            std::memmove(&expected[to], &expected[20], size);
            copy_bytes(&actual[to], &actual[20], size);
            ASSERT_TRUE(actual == expected) << size << " bytes to " << to;
        }
    }
}

TEST(Copy, MovesExactlyTheTypeMap) {
    for (std::uint64_t seed = 0; seed < 3000; ++seed) {
        Random random(seed);
        const Element element = random.one_in(8) ? Element::int16_int32 : any_element(random);
        const std::size_t elements = random.below(40) * random.below(40);
        const TypeMap from = any_map(random, element, elements);
        const TypeMap to = any_map(random, element, elements);
        const Bytes source = random.bytes(from.high - from.low);
        Bytes direct = random.bytes(to.high - to.low);
        Bytes staged = direct;
        Bytes expected = direct;
        for (std::size_t index = 0; index < elements; ++index) {
            copy_element(element, &expected[to.offsets[index] - to.low],
                         &source[from.offsets[index] - from.low]);
        }

        const bool whole = random.one_in(2);
        const auto cursor = [&](const TypeMap& map) {
            return Cursor(whole ? map.type->by_element() : *map.type, map.count);
        };
        std::array cursors{cursor(to), cursor(from), cursor(to), cursor(from)};
        const std::size_t unit = whole ? element_size(element) : 1;
        const std::byte* from_base = displaced(source.data(), -from.low);
        for (auto left = whole ? elements : from.type->size() * from.count; left != 0;) {
            const std::size_t units = random.one_in(2) ? left : 1 + random.below(left);
            Bytes packed(units * unit);
            copy(displaced(direct.data(), -to.low), cursors[0], from_base, cursors[1],
                 packed.size());
            pack(packed.data(), from_base, cursors[3], packed.size());
            unpack(displaced(staged.data(), -to.low), cursors[2], packed.data(), packed.size());
            left -= units;
        }
        ASSERT_TRUE(direct == expected) << "seed " << seed;
        ASSERT_TRUE(staged == expected) << "seed " << seed;
    }
}

TEST(Copy, TakesAbsoluteAddresses) {
    std::array<std::int32_t, 5> values{1, 2, 3, 4, 5};
    const farside::Run odd{reinterpret_cast<std::intptr_t>(&values[4]), 4, 3, -8};
    std::array<std::int32_t, 3> packed{};
    gather(reinterpret_cast<std::byte*>(packed.data()), nullptr, odd);
    EXPECT_EQ(packed, (std::array{5, 3, 1}));
    packed = {7, 8, 9};
    scatter(nullptr, odd, reinterpret_cast<std::byte*>(packed.data()));
    EXPECT_EQ(values, (std::array{9, 2, 8, 4, 7}));
}

void check_reducer(Random& random, const Reducer& reducer, Op op, Element element) {
    const std::size_t size = element_size(element);
    const auto elements = random.pick(
        {std::size_t{1}, random.below(8), random.below(150), (1024 + random.below(400)) / size});
    const std::size_t blocks = elements == 0 || random.one_in(2) ? 1 : 1 + random.below(4);
    const std::size_t stride = elements * size + random.below(9);
    const std::size_t start = random.below(64);
    Bytes actual = random.bytes(start + blocks * stride + 64);
    Bytes operands = random.bytes(1 + blocks * elements * size);
    const auto place = [&](std::size_t index) {
        return start + index / elements * stride + index % elements * size;
    };
    for (std::size_t index = 0; index < blocks * elements; ++index) {
        write_random(random, element, &actual[place(index)]);
        write_random(random, element, &operands[1 + index * size]);
    }
    Bytes expected = actual;
    for (std::size_t index = 0; index < blocks * elements; ++index) {
        combine(op, element, &expected[place(index)], &operands[1 + index * size]);
    }
    if (blocks == 1) {
        reducer.dense(&actual[start], operands.data() + 1, elements * size);
    } else {
        const Run run{static_cast<std::int64_t>(start), elements * size, blocks,
                      static_cast<std::int64_t>(stride)};
        reducer.strided(actual.data(), run, operands.data() + 1);
    }
    EXPECT_TRUE(actual == expected) << "op " << static_cast<int>(op) << " on " << blocks << " x "
                                    << elements << " of element " << static_cast<int>(element);
}

TEST(Reduce, EveryOperationOnEveryElementAtEveryLevelThatRunsHere) {
    Random random(1);
    for (int level = 0; level <= static_cast<int>(best_simd()); ++level) {
        SCOPED_TRACE(concat("level ", level));
        const ReducerTable& table = reducers_for(static_cast<Simd>(level));
        for (std::size_t index = 0; index < element_count; ++index) {
            const auto element = static_cast<Element>(index);
            for (const Op op : operations_on(element)) {
                for (int round = 0; round < 24; ++round) {
                    check_reducer(random, table[static_cast<std::size_t>(op)][index], op, element);
                }
            }
        }
    }
}

TEST(Numbers, ShortFloatsRoundToNearestEven) {
    const auto bits = [](auto number) { return std::bit_cast<std::uint16_t>(number); };
    for (const auto& [value, half, brain] :
         std::initializer_list<std::tuple<float, int, int>>{{1.0F, 0x3C00, 0x3F80},
                                                            {-2.5F, 0xC100, 0xC020},
                                                            {-0.0F, 0x8000, 0x8000},
                                                            {2049.0F, 0x6800, 0x4500},
                                                            {2051.0F, 0x6802, 0x4500},
                                                            {65504.0F, 0x7BFF, 0x4780},
                                                            {65520.0F, 0x7C00, 0x4780},
                                                            {0x1p-24F, 0x0001, 0x3380},
                                                            {0x1p-25F, 0x0000, 0x3300},
                                                            {0x1p-133F, 0x0000, 0x0001},
                                                            {FLT_MAX, 0x7C00, 0x7F80}}) {
        EXPECT_EQ(bits(Float16(value)), half) << value;
        EXPECT_EQ(bits(Bfloat16(value)), brain) << value;
    }
    for (unsigned word = 0; word <= UINT16_MAX; ++word) {
        const float half = std::bit_cast<Float16>(static_cast<std::uint16_t>(word));
        const float brain = std::bit_cast<Bfloat16>(static_cast<std::uint16_t>(word));
        ASSERT_TRUE(std::isnan(half) ? (word & 0x7FFFU) > 0x7C00 : bits(Float16(half)) == word)
            << word;
        ASSERT_TRUE(std::isnan(brain) || std::bit_cast<std::uint32_t>(brain) == word << 16U)
            << word;
    }
}

}  // namespace
}  // namespace farside::test
