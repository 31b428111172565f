#include "mca/datatype/datatype.hpp"

#include <algorithm>

#include "mca/datatype/builder.hpp"
#include "opal/bytes.hpp"
#include "opal/error.hpp"

namespace farside {
namespace {

constexpr unsigned bits(auto... ops) { return ((1U << static_cast<unsigned>(ops)) | ...); }

std::uint16_t operations_of(Family family) {
    using enum Op;
    constexpr unsigned any = bits(no_op, replace);
    constexpr unsigned arithmetic = bits(sum, prod);
    constexpr unsigned ordering = bits(min, max);
    constexpr unsigned logical = bits(land, lor, lxor);
    constexpr unsigned bitwise = bits(band, bor, bxor);
    switch (family) {
        case Family::integer: return any | arithmetic | ordering | bitwise | logical;
        case Family::fortran_integer: return any | arithmetic | ordering | bitwise;
        case Family::floating: return any | arithmetic | ordering;
        case Family::complex: return any | arithmetic;
        case Family::logical: return any | logical;
        case Family::pair: return any | bits(minloc, maxloc);
        case Family::text: break;
    }
    return any;
}

Family family_in_c(Element element) {
    if (element <= Element::uint128) return Family::integer;
    if (element <= Element::float128) return Family::floating;
    return element <= Element::complex_float128 ? Family::complex : Family::pair;
}

/// The element's size with its trailing padding.
std::size_t padded_size(Element element) {
    const std::size_t size = element_size(element);
    switch (element) {
        case Element::int64_int32: return round_up(size, alignof(std::int64_t));
        case Element::float64_int32: return round_up(size, alignof(double));
        case Element::long_double_int32: return round_up(size, alignof(long double));
        default: return size;
    }
}

}  // namespace

/// Nested layouts are released in a loop, because there may be more than the stack has room for.
Datatype::~Datatype() {
    static thread_local std::vector<Ref<const Datatype>>* doomed = nullptr;
    if (bodies_.empty()) return;
    if (doomed) {
        try {
            std::ranges::move(bodies_, std::back_inserter(*doomed));
        } catch (const std::bad_alloc&) {
            return;  // what is left goes by recursion
        }
        return;
    }
    doomed = &bodies_;
    while (!bodies_.empty()) {
        const Ref<const Datatype> last = std::move(bodies_.back());
        bodies_.pop_back();
    }
    doomed = nullptr;
}

Ref<Datatype> Datatype::block_of(Element element, Family family) {
    auto type = Ref<Datatype>::adopt(new Datatype);
    type->element_ = element;
    type->allowed_ = operations_of(family);
    type->predefined_ = true;
    type->comparable_ =
        family == Family::integer || family == Family::fortran_integer || family == Family::logical;
    type->size_ = element_size(element);
    type->true_ub_ = static_cast<std::ptrdiff_t>(type->size_);
    type->extent_ = static_cast<std::ptrdiff_t>(padded_size(element));
    type->covers_holes_ = element == Element::int16_int32;
    type->dense_ = type->extent_ == type->true_ub_ && !type->covers_holes_;
    type->steps_ = {{.offset = 0, .stride = 0, .count = 1, .what = type->true_ub_}};
    return type;
}

Ref<const Datatype> Datatype::predefined(Element element) {
    return predefined(element, family_in_c(element));
}

Ref<const Datatype> Datatype::predefined(Element element, Family family) {
    if (element >= Element::mixed) fail(Status::bad_type, "a predefined type can't be mixed");
    Ref<Datatype> type = block_of(element, family);
    if (type->covers_holes_) {
        type->by_element_ = block_of(element, family);
        type->covers_holes_ = false;
        type->size_ = sizeof(std::int16_t) + sizeof(std::int32_t);
        type->steps_ = {{.offset = 0, .stride = 0, .count = 1, .what = sizeof(std::int16_t)},
                        {.offset = 4, .stride = 0, .count = 1, .what = sizeof(std::int32_t)}};
    }
    return type;
}

Ref<const Datatype> Datatype::contiguous(std::size_t count, const Datatype& type) {
    Builder builder;
    builder.add(type, 0, count);
    return builder.finish();
}

}  // namespace farside
