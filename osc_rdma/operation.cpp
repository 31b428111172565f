#include "osc_rdma/operation.hpp"

namespace farside::osc {
namespace {

std::size_t size_of(WindowState& window, const Datatype& type, std::size_t count) {
    std::int64_t size = 0;
    if (__builtin_mul_overflow(type.size(), count, &size)) {
        window.refuse(Status::bad_argument, count, " items of ", type.size(),
                      " bytes are more than any memory holds.");
    }
    return size;
}

std::size_t size_of(WindowState& window, const Buffer& buffer) {
    return size_of(window, *buffer.type, buffer.count);
}

void check_fits(WindowState& window, std::size_t size, const char* from, std::size_t room,
                const char* to) {
    if (size > room) {
        window.refuse(Status::truncated, "the ", from, "'s count and datatype make ", size,
                      " bytes, but the ", to, "'s hold only ", room, ".");
    }
}

/// Fills in where the operation goes, and checks that against the target's size. In a dynamic
/// window that is the address space, and the target checks the rest.
void place(WindowState& window, Operation& operation, const Target& target, const Datatype& type) {
    const Member& member = window.member(target.rank);
    operation.count = target.count;
    operation.type = &type;
    operation.dense = type.dense() && (!operation.origin.type || operation.origin.type->dense()) &&
                      (!operation.result.type || operation.result.type->dense());
    if (target.count == 0 || type.size() == 0) return;

    Interval first;
    const bool overflows =
        __builtin_mul_overflow(target.displacement, member.displacement_unit, &operation.offset) ||
        __builtin_add_overflow(operation.offset, type.true_lb(), &first.low) ||
        __builtin_add_overflow(operation.offset, type.true_ub(), &first.high);
    const auto span = overflows ? std::nullopt : repeat(first, target.count, type.extent());
    if (!span) {
        window.refuse(Status::out_of_range, "displacement ", target.displacement, " and count ",
                      target.count, " reach beyond the address space of rank ", target.rank, ".");
    }
    if (span->low < 0 || static_cast<std::uint64_t>(span->high) > member.size) {
        window.refuse(Status::out_of_range, "the operation covers bytes ", span->low, " to ",
                      span->high - 1, " of the window of rank ", target.rank,
                      window.dynamic() ? "." : concat(", which has ", member.size, " bytes."));
    }
}

/// Whether the buffer is built from the same predefined type as the target.
bool matches(const Buffer& buffer, const Target& target) noexcept {
    const bool both_have_data =
        buffer.count != 0 && buffer.type->size() != 0 && target.type->size() != 0;
    return !both_have_data || buffer.type->element() == target.type->element();
}

void check_reduction(WindowState& window, const Datatype& type, Op op) {
    if (type.size() == 0 || type.allows(op)) return;
    if (type.element() == Element::mixed) {
        window.refuse(Status::bad_type,
                      "an accumulate needs a datatype that is built from a single ",
                      "predefined one.");
    }
    window.refuse(Status::bad_operation, "MPI does not define this operation on this datatype.");
}

}  // namespace

Operation check_put(WindowState& window, const Buffer& origin, const Target& target) {
    Operation put{.action = wire::Action::put,
                  .origin = origin,
                  .rank = target.rank,
                  .size = size_of(window, origin)};
    check_fits(window, put.size, "origin", size_of(window, *target.type, target.count), "target");
    place(window, put, target, *target.type);
    return put;
}

Operation check_get(WindowState& window, const Buffer& result, const Target& target) {
    Operation get{.action = wire::Action::get,
                  .result = result,
                  .rank = target.rank,
                  .size = size_of(window, *target.type, target.count)};
    check_fits(window, get.size, "target", size_of(window, result), "origin");
    place(window, get, target, *target.type);
    return get;
}

Operation check_accumulate(WindowState& window, const Buffer& origin, const Buffer* result,
                           const Target& target, Op op) {
    const bool alike =
        (op == Op::no_op || matches(origin, target)) && (!result || matches(*result, target));
    // Open MPI lets data of any types be replaced and read, as bytes.
    const bool as_bytes = op <= Op::replace && (!alike || target.type->element() == Element::mixed);
    if (!as_bytes && target.count != 0) check_reduction(window, *target.type, op);
    if (!as_bytes && !alike) {
        window.refuse(Status::bad_type,
                      "the buffers and the target of an accumulate must be built from the same "
                      "predefined datatype.");
    }
    const auto by_element = [&](const Datatype* given) {
        return as_bytes ? given : &given->by_element();
    };
    const Datatype& type = *by_element(target.type);
    const std::size_t room = size_of(window, type, target.count);
    Operation operation{.action = result ? wire::Action::get_accumulate : wire::Action::accumulate,
                        .op = op,
                        .rank = target.rank,
                        .element = as_bytes || type.size() == 0 ? Element::uint8 : type.element(),
                        .size = result ? room : 0};
    if (op != Op::no_op) {
        operation.origin = {origin.address, origin.count, by_element(origin.type)};
        operation.size = size_of(window, operation.origin);
        check_fits(window, operation.size, "origin", room, "target");
    }
    if (result) {
        operation.result = {result->address, result->count, by_element(result->type)};
        check_fits(window, room, "target", size_of(window, operation.result), "result");
    }
    place(window, operation, target, type);
    return operation;
}

Operation check_compare_and_swap(WindowState& window, void* operands, void* result,
                                 const Target& target) {
    const Datatype& type = *target.type;
    Operation operation{.action = wire::Action::compare_and_swap,
                        .origin = {operands, 2, &type},
                        .result = {result, 1, &type},
                        .rank = target.rank,
                        .element = type.element(),
                        .size = type.size()};
    place(window, operation, {target.rank, target.displacement, 1, &type}, type);
    return operation;
}

}  // namespace farside::osc
