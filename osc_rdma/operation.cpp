#include "osc_rdma/operation.hpp"

namespace farside::osc {
namespace {

std::size_t size_of(const Datatype& type, std::size_t count) {
    std::int64_t size = 0;
    if (__builtin_mul_overflow(type.size(), count, &size)) {
        fail(Status::bad_argument, count, " items of ", type.size(),
             " bytes are more than any memory holds.");
    }
    return size;
}

std::size_t size_of(const Buffer& buffer) { return size_of(*buffer.type, buffer.count); }

void check_fits(std::size_t size, const char* from, std::size_t room, const char* to) {
    if (size > room) {
        fail(Status::truncated, "the ", from, "'s count and datatype make ", size,
             " bytes, but the ", to, "'s hold only ", room, ".");
    }
}

/// How much of `size` bytes is to be moved into `room`.
std::size_t fit(const PeerTable& peers, std::size_t size, const char* from, std::size_t room,
                const char* to) {
    if (size > room && peers.tolerates(Slip::serious,
                                       "it has more data than the other side "
                                       "holds, and the rest is dropped"))
        return room;
    check_fits(size, from, room, to);
    return size;
}

/// The span of just the bytes that an operation moves, if those lie in the window.
std::optional<Interval> span_of_moved(const Operation& operation, std::uint64_t size) noexcept {
    if (operation.size == 0) return Interval{};
    const auto low = static_cast<std::uint64_t>(operation.offset);
    if (!operation.type->dense() || low > size || operation.size > size - low) return std::nullopt;
    return Interval{operation.offset, static_cast<std::int64_t>(low + operation.size)};
}

/// Fills in where the operation goes, and checks that against the target's size. In a dynamic
/// window that is the address space, and the target checks the rest.
void place(const PeerTable& peers, Operation& operation, const Target& target,
           const Datatype& type) {
    peers.check(target.rank);
    const std::uint64_t size = peers.size_at(target.rank);
    operation.count = target.count;
    operation.type = &type;
    operation.dense = type.dense() && (!operation.origin.type || operation.origin.type->dense()) &&
                      (!operation.result.type || operation.result.type->dense());
    if (target.count == 0 || type.size() == 0) return;

    Interval first;
    const bool overflows = __builtin_mul_overflow(target.displacement, peers.unit_at(target.rank),
                                                  &operation.offset) ||
                           __builtin_add_overflow(operation.offset, type.true_lb(), &first.low) ||
                           __builtin_add_overflow(operation.offset, type.true_ub(), &first.high);
    const auto span = overflows ? std::nullopt : repeat(first, target.count, type.extent());
    if (!span) {
        fail(Status::out_of_range, "displacement ", target.displacement, " and count ",
             target.count, " reach beyond the address space of rank ", target.rank, ".");
    }
    operation.span = *span;
    if (span->low < 0 || static_cast<std::uint64_t>(span->high) > size) {
        const std::optional<Interval> moved = span_of_moved(operation, size);
        if (moved && peers.tolerates(Slip::harmless,
                                     "its target reaches beyond the window, "
                                     "though the data that it moves doesn't")) {
            operation.span = *moved;
            return;
        }
        fail(Status::out_of_range, "the operation covers bytes ", span->low, " to ", span->high - 1,
             " of the window of rank ", target.rank,
             peers.dynamic() ? "." : concat(", which has ", size, " bytes."));
    }
}

/// Whether the buffer is built from the same predefined type as the target.
bool matches(const Buffer& buffer, const Target& target) noexcept {
    const bool both_have_data =
        buffer.count != 0 && buffer.type->size() != 0 && target.type->size() != 0;
    return !both_have_data || buffer.type->element() == target.type->element();
}

bool is_plain_integer(const Datatype& type) noexcept { return type.allows(Op::band); }

/// Whether the buffer, which doesn't match, may be taken to be of the target's type.
bool passes_for(const PeerTable& peers, const Buffer& buffer, const Target& target) {
    const Datatype& type = *buffer.type;
    const std::size_t unit = element_size(target.type->element());
    if (unit == 0 || size_of(buffer) % unit != 0 || type.by_element().covers_holes() ||
        target.type->by_element().covers_holes())
        return false;
    const bool differs_in_sign = is_plain_integer(type) && is_plain_integer(*target.type) &&
                                 element_size(type.element()) == unit;
    return peers.tolerates(differs_in_sign ? Slip::harmless : Slip::serious,
                           "a buffer is built from another predefined datatype than the target, "
                           "and is taken to be of the target's");
}

void check_reduction(const Datatype& type, Op op) {
    if (type.size() == 0 || type.allows(op)) return;
    if (type.element() == Element::mixed) {
        fail(Status::bad_type, "an accumulate needs a datatype that is built from a single ",
             "predefined one.");
    }
    fail(Status::bad_operation,
         "MPI does not define this operation on this datatype, or its number format is one that "
         "Farside doesn't know.");
}

}  // namespace

Operation check_put(const PeerTable& peers, const Buffer& origin, const Target& target) {
    Operation put{.action = wire::Action::put,
                  .origin = origin,
                  .rank = target.rank,
                  .size = fit(peers, size_of(origin), "origin", size_of(*target.type, target.count),
                              "target")};
    place(peers, put, target, *target.type);
    return put;
}

Operation check_get(const PeerTable& peers, const Buffer& result, const Target& target) {
    Operation get{.action = wire::Action::get,
                  .result = result,
                  .rank = target.rank,
                  .size = fit(peers, size_of(*target.type, target.count), "target", size_of(result),
                              "origin")};
    place(peers, get, target, *target.type);
    return get;
}

Operation check_accumulate(const PeerTable& peers, const Buffer& origin, const Buffer* result,
                           const Target& target, Op op) {
    const bool alike =
        (op == Op::no_op || matches(origin, target)) && (!result || matches(*result, target));
    // Open MPI lets data of any types be replaced and read, as bytes.
    const bool as_bytes = op <= Op::replace && (!alike || target.type->element() == Element::mixed);
    if (!as_bytes && target.count != 0) check_reduction(*target.type, op);
    const auto will_do = [&](const Buffer& buffer) {
        return matches(buffer, target) || passes_for(peers, buffer, target);
    };
    if (!as_bytes && !alike &&
        !((op == Op::no_op || will_do(origin)) && (!result || will_do(*result)))) {
        fail(Status::bad_type,
             "the buffers and the target of an accumulate must be built from the same "
             "predefined datatype.");
    }
    const auto by_element = [&](const Datatype* given) {
        return as_bytes ? given : &given->by_element();
    };
    const Datatype& type = *by_element(target.type);
    const std::size_t room = size_of(type, target.count);
    Operation operation{.action = result ? wire::Action::get_accumulate : wire::Action::accumulate,
                        .op = op,
                        .rank = target.rank,
                        .element = as_bytes || type.size() == 0 ? Element::uint8 : type.element(),
                        .size = result ? room : 0};
    if (op != Op::no_op) {
        operation.origin = {origin.address, origin.count, by_element(origin.type)};
        operation.size = fit(peers, size_of(operation.origin), "origin", room, "target");
    }
    if (result) {
        operation.result = {result->address, result->count, by_element(result->type)};
        check_fits(room, "target", size_of(operation.result), "result");
    }
    place(peers, operation, target, type);
    return operation;
}

Operation check_compare_and_swap(const PeerTable& peers, void* operands, void* result,
                                 const Target& target) {
    const Datatype& type = *target.type;
    Operation operation{.action = wire::Action::compare_and_swap,
                        .origin = {operands, 2, &type},
                        .result = {result, 1, &type},
                        .rank = target.rank,
                        .element = type.element(),
                        .size = type.size()};
    place(peers, operation, {target.rank, target.displacement, 1, &type}, type);
    return operation;
}

}  // namespace farside::osc
