#include "mpi/datatype/decode.hpp"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <span>
#include <unordered_map>
#include <vector>

#include "mca/datatype/builder.hpp"
#include "mpi/datatype/cache.hpp"
#include "mpi/datatype/formats.hpp"
#include "mpi/host.hpp"

namespace farside::mpi {
namespace {

using Layout = Ref<const Datatype>;
using Integers = std::span<const std::int64_t>;

void check(int code, const char* call) {
    if (code != MPI_SUCCESS)
        fail(Status::bad_type, call, " failed on a datatype, with error ", code);
}

std::size_t as_count(std::int64_t number) { return static_cast<std::size_t>(number); }

std::ptrdiff_t scaled(std::int64_t items, std::ptrdiff_t extent) {
    std::ptrdiff_t bytes = 0;
    if (__builtin_mul_overflow(items, extent, &bytes)) {
        fail(Status::bad_type, "a displacement in a datatype does not fit in 63 bits");
    }
    return bytes;
}

struct Envelope {
    explicit Envelope(MPI_Datatype type) {
#if MPI_VERSION >= 4
        check(
            PMPI_Type_get_envelope_c(type, &integers, &addresses, &large_counts, &types, &combiner),
            "MPI_Type_get_envelope_c");
#else
        check(PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner),
              "MPI_Type_get_envelope");
#endif
    }
    [[nodiscard]] bool predefined() const { return types == 0 && combiner != MPI_COMBINER_STRUCT; }

    std::conditional_t<MPI_VERSION >= 4, MPI_Count, int> integers = 0, addresses = 0,
                                                         large_counts = 0, types = 0;
    int combiner = 0;
};

/// The arguments of the call that built a type, and the layouts of as many of its types as are
/// known.
struct Contents {
    /// The types that the caller must free go to `owned`.
    Contents(MPI_Datatype built, const Envelope& envelope, std::pmr::vector<MPI_Datatype>& owned)
        : type(built),
          combiner(envelope.combiner),
          numbers(owned.get_allocator()),
          types(as_count(envelope.types), owned.get_allocator()),
          layouts(owned.get_allocator()) {
        std::pmr::vector<int> integers(as_count(envelope.integers), owned.get_allocator());
        std::pmr::vector<MPI_Aint> addresses(as_count(envelope.addresses), owned.get_allocator());
        std::pmr::vector<MPI_Count> counts(as_count(envelope.large_counts), owned.get_allocator());
        if (!counts.empty() || !host::lend_contents(type, integers, addresses, types)) {
#if MPI_VERSION >= 4
            const int code = PMPI_Type_get_contents_c(
                type, envelope.integers, envelope.addresses, envelope.large_counts, envelope.types,
                integers.data(), addresses.data(), counts.data(), types.data());
#else
            const int code =
                PMPI_Type_get_contents(type, envelope.integers, envelope.addresses, envelope.types,
                                       integers.data(), addresses.data(), types.data());
#endif
            check(code, "MPI_Type_get_contents");
            std::ranges::copy_if(types, std::back_inserter(owned),
                                 [](MPI_Datatype part) { return !Envelope(part).predefined(); });
        }
        layouts.reserve(types.size());
        numbers.reserve(integers.size() + addresses.size() + counts.size());
        numbers.assign(integers.begin(), integers.end());
        const int counts_at = combiner == MPI_COMBINER_SUBARRAY ? 1
                              : combiner == MPI_COMBINER_DARRAY ? 3
                                                                : 0;
        numbers.insert(numbers.begin() + counts_at, counts.begin(), counts.end());
        numbers.insert(numbers.end(), addresses.begin(), addresses.end());
    }

    MPI_Datatype type;
    int combiner;
    std::pmr::vector<std::int64_t> numbers;  ///< all but the types, in the order of the call
    std::pmr::vector<MPI_Datatype> types;
    std::pmr::vector<Layout> layouts;
};

/// The results of MPI_Type_create_f90_*.
Layout decode_kind(MPI_Datatype type, int combiner) {
    using enum Element;
    int size = 0;
    check(PMPI_Type_size(type, &size), "MPI_Type_size");
    const auto of_size = [&](std::initializer_list<Element> elements) {
        for (const Element element : elements) {
            if (element_size(element) == as_count(size)) return Datatype::predefined(element);
        }
        const Layout learnt = learn_format(type, as_count(size));
        return learnt ? learnt : opaque(as_count(size));
    };
    if (combiner == MPI_COMBINER_F90_INTEGER) return of_size({int8, int16, int32, int64, int128});
    if (combiner == MPI_COMBINER_F90_REAL) return of_size({float32, float64});
    return of_size({complex_float32, complex_float64});
}

/// The indices that a subarray or a darray takes in one dimension of `size`: blocks of `length`,
/// every `period` from `start`, the last perhaps cut short by the dimension's end.
struct Slice {
    std::int64_t size;
    std::int64_t start;
    std::int64_t length;
    std::int64_t period;
};

void add_slice(Datatype::Builder& builder, const Datatype& item, const Slice& slice) {
    const auto [size, start, length, period] = slice;
    const std::ptrdiff_t extent = item.extent();
    builder.add(item, 0, 0);  // names the element, should the slice be empty
    if (length <= 0 || start >= size) return;
    const std::int64_t whole = size - start < length ? 0 : (size - start - length) / period + 1;
    if (whole == 1) {
        builder.add(item, scaled(start, extent), as_count(length));
    } else if (whole > 1) {
        builder.add(*Datatype::contiguous(as_count(length), item), scaled(start, extent),
                    as_count(whole), scaled(period, extent));
    }
    const std::int64_t rest = start + whole * period;
    if (rest < size) builder.add(item, scaled(rest, extent), as_count(size - rest));
}

/// Nests the dimensions from the one that varies fastest; the outermost goes to `builder`.
void add_array(Datatype::Builder& builder, Layout item, std::int64_t dimensions, std::int64_t order,
               auto slice_of) {
    for (std::int64_t done = 1; done <= dimensions; ++done) {
        const Slice slice = slice_of(as_count(order == MPI_ORDER_C ? dimensions - done : done - 1));
        if (done == dimensions) return add_slice(builder, *item, slice);
        Datatype::Builder inner;
        add_slice(inner, *item, slice);
        item = inner.finish(0, scaled(slice.size, item->extent()));
    }
}

void add_subarray(Datatype::Builder& builder, const Layout& item, Integers integers) {
    const std::size_t dimensions = as_count(integers[0]);
    const Integers sizes = integers.subspan(1);
    const Integers lengths = sizes.subspan(dimensions);
    const Integers starts = lengths.subspan(dimensions);
    add_array(builder, item, integers[0], integers.back(), [&](std::size_t index) {
        return Slice{sizes[index], starts[index], lengths[index], sizes[index]};
    });
}

void add_darray(Datatype::Builder& builder, const Layout& item, Integers integers) {
    const std::size_t dimensions = as_count(integers[2]);
    const Integers sizes = integers.subspan(3);
    const Integers distributions = sizes.subspan(dimensions);
    const Integers arguments = distributions.subspan(dimensions);
    const Integers grid = arguments.subspan(dimensions);
    add_array(builder, item, integers[2], integers.back(), [&](std::size_t index) {
        const std::int64_t size = sizes[index];
        if (distributions[index] == MPI_DISTRIBUTE_NONE) return Slice{size, 0, size, size};
        std::int64_t position = integers[1];  // the grid is in row-major order for both orders
        for (std::size_t later = index + 1; later < dimensions; ++later) position /= grid[later];
        position %= grid[index];
        std::int64_t length = arguments[index];
        if (length == MPI_DISTRIBUTE_DFLT_DARG) {
            const bool cyclic = distributions[index] == MPI_DISTRIBUTE_CYCLIC;
            length = cyclic ? 1 : (size + grid[index] - 1) / grid[index];
        }
        return Slice{size, position * length, length, grid[index] * length};
    });
}

void add_members(Datatype::Builder& builder, const Contents& contents) {
    for (std::size_t index = 0; index < contents.types.size(); ++index) {
        builder.add(*contents.layouts[index], contents.numbers[1 + contents.types.size() + index],
                    as_count(contents.numbers[1 + index]));
    }
}

/// Every combiner but the struct's repeats one type.
void add_repeats(Datatype::Builder& builder, const Contents& contents) {
    const int combiner = contents.combiner;
    const Layout& layout = contents.layouts.front();
    const Datatype& item = *layout;
    const Integers integers = contents.numbers;
    const auto items = [&](std::size_t index) { return scaled(integers[index], item.extent()); };
    const auto add_vector = [&](std::ptrdiff_t stride) {
        if (integers[1] == 1) return builder.add(item, 0, as_count(integers[0]), stride);
        builder.add(*Datatype::contiguous(as_count(integers[1]), item), 0, as_count(integers[0]),
                    stride);
    };
    const auto add_blocks = [&](bool one_length, bool in_bytes) {
        const std::size_t count = as_count(integers[0]);
        const std::size_t first_displacement = 1 + (one_length ? 1 : count);
        builder.add(item, 0, 0);  // names the element, should there be no block
        for (std::size_t index = 0; index < count; ++index) {
            builder.add(
                item,
                in_bytes ? integers[first_displacement + index] : items(first_displacement + index),
                as_count(integers[1 + (one_length ? 0 : index)]));
        }
    };

    switch (combiner) {
        case MPI_COMBINER_DUP:
        case MPI_COMBINER_RESIZED: return builder.add(item, 0, 1);
        case MPI_COMBINER_CONTIGUOUS: return builder.add(item, 0, as_count(integers[0]));
        case MPI_COMBINER_VECTOR: return add_vector(items(2));
        case MPI_COMBINER_HVECTOR: return add_vector(integers[2]);
        case MPI_COMBINER_INDEXED: return add_blocks(false, false);
        case MPI_COMBINER_HINDEXED: return add_blocks(false, true);
        case MPI_COMBINER_INDEXED_BLOCK: return add_blocks(true, false);
        case MPI_COMBINER_HINDEXED_BLOCK: return add_blocks(true, true);
        case MPI_COMBINER_SUBARRAY: return add_subarray(builder, layout, integers);
        case MPI_COMBINER_DARRAY: return add_darray(builder, layout, integers);
        default: fail(Status::bad_type, "a datatype has the unknown combiner ", combiner);
    }
}

Layout combine(const Contents& contents) {
    Datatype::Builder builder;
    contents.combiner == MPI_COMBINER_STRUCT ? add_members(builder, contents)
                                             : add_repeats(builder, contents);

    // Padding, and the markers that MPI_LB, MPI_UB and resizing leave, are MPI's to judge.
    MPI_Aint lb = 0;
    MPI_Aint extent = 0;
    check(PMPI_Type_get_extent(contents.type, &lb, &extent), "MPI_Type_get_extent");
    // Those of a type that is only a marker are senseless, and no empty type's place any data.
    return builder.empty() ? builder.finish(0, 0) : builder.finish(lb, extent);
}

}  // namespace

bool is_named(MPI_Datatype type) { return Envelope(type).combiner == MPI_COMBINER_NAMED; }

/// Keeps its own stack, since types nest to any depth, and decodes a part once however often it is
/// used.
Ref<const Datatype> decode(MPI_Datatype type) {
    // Some programs build a type for every operation, and theirs are small.
    std::array<std::byte, 2048> buffer;
    std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
    std::pmr::vector<Contents> unfinished(&memory);
    std::pmr::unordered_map<MPI_Datatype, Layout> parts(&memory);

    // Freed last, so that no handle is used twice meanwhile.
    struct Owned : std::pmr::vector<MPI_Datatype> {
        ~Owned() {
            for (MPI_Datatype& part : *this) PMPI_Type_free(&part);
        }
    } owned{std::pmr::vector<MPI_Datatype>(&memory)};

    // Null if the type has parts, which now come first.
    const auto visit = [&](MPI_Datatype part) -> Layout {
        const Envelope envelope(part);
        if (envelope.combiner == MPI_COMBINER_NAMED) return Layout(layout_of(part));
        if (envelope.predefined()) return decode_kind(part, envelope.combiner);
        if (const auto known = parts.find(part); known != parts.end()) return known->second;
        unfinished.emplace_back(part, envelope, owned);
        return {};
    };

    Layout layout = visit(type);
    while (!unfinished.empty()) {
        Contents& contents = unfinished.back();
        if (layout) contents.layouts.push_back(std::exchange(layout, {}));
        if (contents.layouts.size() < contents.types.size()) {
            layout = visit(contents.types[contents.layouts.size()]);
            continue;
        }
        layout = combine(contents);
        if (unfinished.size() > 1) parts.emplace(contents.type, layout);
        unfinished.pop_back();
    }
    return layout;
}

}  // namespace farside::mpi
