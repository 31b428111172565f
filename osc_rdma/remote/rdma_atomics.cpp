// Accumulates by the NIC, in windows whose acc_single_intrinsic key asks for them. NIC and CPU
// atomics don't mix, so which of the two serves an element depends only on what every origin sees
// alike: the element's size, its address, and whether its owner could register it.

#include "mca/datatype/copy.hpp"
#include "mca/datatype/reduce.hpp"
#include "osc_rdma/remote/rdma.hpp"

namespace farside::osc {
namespace {

using Word = std::uint64_t;
constexpr auto word_size = static_cast<std::int64_t>(sizeof(Word));

template <class Visit>
bool for_each_word(const Operation& operation, Visit&& visit) {
    return for_each_run(operation, sizeof(Word), [&](const Run& run) { return visit(run.offset); });
}

/// The one atomic that does the operation on a word, if there is one.
std::optional<btl::Atomic> single_atomic(const Operation& operation, const std::byte* operands) {
    using enum btl::Atomic::Kind;
    const auto value = load<Word>(operands);
    if (operation.action == wire::Action::compare_and_swap)
        return btl::Atomic{compare_swap, value, load<Word>(operands + sizeof(Word))};
    if (operation.op == Op::no_op) return btl::Atomic{fetch_add, 0};
    if (operation.op == Op::sum &&
        (operation.element == Element::int64 || operation.element == Element::uint64))
        return btl::Atomic{fetch_add, value};
    return std::nullopt;
}

}  // namespace

const Rdma::RemoteRegion* Rdma::region_of_word(std::int64_t offset) {
    const RemoteRegion* region = find_region({offset, offset + word_size});
    if (region && region->registered && !region->memory) {
        fail(Status::transport_failed, "cannot use the key to the memory of ",
             channel_.describe_peer(), ". Try without acc_single_intrinsic.");
    }
    return region && region->registered ? region : nullptr;
}

bool Rdma::try_atomics(const Operation& operation, Request* request) {
    if (operation.size == 0 || operation.unit() != sizeof(Word) || operation.type->covers_holes())
        return false;
    // A static window uses the NIC only if all its bases are aligned, so offsets stand for
    // addresses.
    if (!for_each_word(operation, [&](std::int64_t offset) {
            return offset % word_size == 0 && region_of_word(offset);
        })) {
        return false;
    }
    origin_.pass_gate();

    std::optional<Cursor> origin;
    std::optional<Cursor> results;
    if (operation.origin.type) origin.emplace(*operation.origin.type, operation.origin.count);
    if (operation.result.type) results.emplace(*operation.result.type, operation.result.count);
    const std::size_t operand_size =
        sizeof(Word) * wire::data_factor(operation.action, operation.op);
    return for_each_word(operation, [&](std::int64_t offset) {
        std::array<std::byte, 2 * sizeof(Word)> operands{};
        if (origin) pack(operands.data(), operation.origin_base(), *origin, operand_size);
        void* result = results
                           ? displaced(operation.result_base(), results->next(sizeof(Word)).offset)
                           : nullptr;
        if (const std::optional<btl::Atomic> single = single_atomic(operation, operands.data())) {
            start_atomic(offset, *single, result, request);
        } else if (const Word old = update_word(operation, offset, operands.data()); result) {
            store(result, old);
        }
        return true;
    });
}

/// A transport keeps no order, and MPI wants it for each word.
void Rdma::await_word(std::int64_t offset, bool commutes) {
    channel_.wait_until([&] {
        for (std::size_t index = 0; index < in_flight_.size(); ++index) {
            const RdmaOperation::State& other = in_flight_[index]->state;
            if (other.word == offset && !other.done && !(commutes && other.commutes)) return false;
        }
        return true;
    });
}

void Rdma::start_atomic(std::int64_t offset, const btl::Atomic& atomic, void* result,
                        Request* request) {
    const bool commutes = atomic.kind == btl::Atomic::Kind::fetch_add && !result;
    await_room();
    await_word(offset, commutes);
    const RemoteRegion* region = region_of_word(offset);
    if (!region) fail(Status::out_of_range, "the target detached memory that was in use.");
    post(region->memory, request, [&](RdmaOperation& operation) {
        operation.state.word = offset;
        operation.state.commutes = commutes;
        operation.state.result = result;
        Link& link = channel_.link();
        link.port.atomic(link.peer, atomic, *region->memory, offset - region->bounds.low,
                         operation.state.fetched, operation);
    });
}

/// By a loop of compare-and-swap. Returns the word's earlier value.
Word Rdma::update_word(const Operation& operation, std::int64_t offset, const std::byte* operand) {
    await_word(offset, false);
    for (Word expected = 0;;) {
        Word updated = expected;
        find_reducer(operation.op, operation.element)
            ->dense(reinterpret_cast<std::byte*>(&updated), operand, sizeof(Word));
        const Word found = atomic(offset, {btl::Atomic::Kind::compare_swap, updated, expected});
        if (std::exchange(expected, found) == found) return found;
    }
}

Word Rdma::atomic(std::int64_t offset, const btl::Atomic& atomic) {
    const RemoteRegion* region = region_of_word(offset);
    if (!region) fail(Status::out_of_range, "the target detached memory that was in use.");
    const auto outcome = post_and_wait(region->memory, 0, [&](RdmaOperation& operation) {
        Link& link = channel_.link();
        link.port.atomic(link.peer, atomic, *region->memory, offset - region->bounds.low,
                         operation.state.fetched, operation);
    });
    check(outcome, "an atomic operation on");
    return outcome.fetched;
}

}  // namespace farside::osc
