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

}  // namespace

const Leases::Lease* Rdma::lease_for_word(std::int64_t offset) {
    const Leases::Lease* lease = leases_.borrow({offset, offset + word_size});
    if (lease && lease->registered && !lease->memory) {
        fail(Status::transport_failed, "cannot use the key to the memory of ",
             channel_.link().process().describe(), ". Try without acc_single_intrinsic.");
    }
    return lease && lease->registered ? lease : nullptr;
}

bool Rdma::try_atomics(const Operation& operation) {
    if (operation.size == 0 || operation.unit() != sizeof(Word) || operation.type->covers_holes())
        return false;
    // A static window uses the NIC only if all its bases are aligned, so offsets stand for
    // addresses.
    if (!for_each_word(operation, [&](std::int64_t offset) {
            return offset % word_size == 0 && lease_for_word(offset);
        })) {
        return false;
    }
    origin_.pass_gate();

    std::optional<Cursor> origin;
    std::optional<Cursor> result;
    if (operation.origin.type) origin.emplace(*operation.origin.type, operation.origin.count);
    if (operation.result.type) result.emplace(*operation.result.type, operation.result.count);
    const std::size_t operand_size =
        sizeof(Word) * wire::data_factor(operation.action, operation.op);
    return for_each_word(operation, [&](std::int64_t offset) {
        std::array<std::byte, 2 * sizeof(Word)> operands{};
        if (origin) pack(operands.data(), operation.origin_base(), *origin, operand_size);
        const Word old = update_word(operation, offset, operands.data());
        if (result) unpack(operation.result_base(), *result, bytes_of(old).data(), sizeof old);
        return true;
    });
}

/// Returns the word's earlier value.
Word Rdma::update_word(const Operation& operation, std::int64_t offset, const std::byte* operand) {
    using enum btl::Atomic::Kind;
    const auto value = load<Word>(operand);
    const Element element = operation.element;
    if (operation.action == wire::Action::compare_and_swap) {
        return atomic(offset, {compare_swap, value, load<Word>(operand + sizeof(Word))});
    }
    if (operation.op == Op::no_op) return atomic(offset, {fetch_add, 0});
    if (operation.op == Op::sum && (element == Element::int64 || element == Element::uint64)) {
        return atomic(offset, {fetch_add, value});
    }
    for (Word expected = 0;;) {
        Word updated = expected;
        find_reducer(operation.op, element)
            ->dense(reinterpret_cast<std::byte*>(&updated), operand, sizeof(Word));
        const Word found = atomic(offset, {compare_swap, updated, expected});
        if (std::exchange(expected, found) == found) return found;
    }
}

Word Rdma::atomic(std::int64_t offset, const btl::Atomic& atomic) {
    const Leases::Lease* lease = lease_for_word(offset);
    if (!lease) fail(Status::out_of_range, "the target detached memory that was in use.");

    const Flight::Outcome outcome = post_and_wait(*lease, [&](Flight& flight) {
        Link& link = channel_.link();
        link.port().atomic(link.peer(), atomic, *lease->memory, offset - lease->bounds.low,
                           flight.fetched, flight);
    });
    if (outcome.failure) {
        fail(outcome.failure.status, "an atomic operation on ",
             channel_.link().process().describe(), " failed: ", outcome.failure.text);
    }
    return outcome.fetched;
}

}  // namespace farside::osc
