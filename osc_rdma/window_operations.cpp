// Put, get and the accumulates: the fast path.

#include "osc_rdma/direct.hpp"
#include "osc_rdma/window.hpp"

namespace farside::osc {
namespace {

std::byte* bytes(void* address) noexcept { return static_cast<std::byte*>(address); }

}  // namespace

inline RdmaWindow::Shortcut RdmaWindow::shortcut(const Target& target,
                                                 std::size_t count) const noexcept {
    const Member* member = direct_member(target.rank);
    if (!member) return {};
    const Run run = locate(*member, target, count);
    return {member->memory + run.offset, run.length, member->control};
}

inline RdmaWindow::Shortcut RdmaWindow::accumulate_shortcut(const Target& target, std::size_t count,
                                                            Op op) const noexcept {
    if (!target.type->allows(op) || state_.nic_atomics) return {};
    const Shortcut found = shortcut(target, count);
    return found.size <= wire::max_run_bytes ? found : Shortcut{};
}

void RdmaWindow::put(const Buffer& origin, const Target& target, Extras* extras) {
    const Shortcut to =
        alike(origin, target) && !notifies(extras) ? shortcut(target, target.count) : Shortcut{};
    if (to.size == 0) return put_generally(origin, target, extras);
    note_store();
    engine_.tally().count(Kind::put, Path::load_store, to.size);
    copy_bytes(to.address, bytes(origin.address), to.size);
}

void RdmaWindow::get(const Buffer& result, const Target& target, Extras* extras) {
    const Shortcut from =
        alike(result, target) && !notifies(extras) ? shortcut(target, target.count) : Shortcut{};
    if (from.size == 0) return get_generally(result, target, extras);
    engine_.tally().count(Kind::get, Path::load_store, from.size);
    copy_bytes(bytes(result.address), from.address, from.size);
    if (extras) give_way_sometimes();  // waiting for a finished request makes no progress
}

void RdmaWindow::accumulate(const Buffer& origin, const Target& target, Op op, Extras* extras) {
    const bool plain = alike(origin, target) && !notifies(extras) && op != Op::no_op;
    const Shortcut to = plain ? accumulate_shortcut(target, target.count, op) : Shortcut{};
    if (to.size == 0)
        return accumulate_generally(Kind::accumulate, origin, nullptr, target, op, extras);
    note_store();
    engine_.tally().count(Kind::accumulate, Path::load_store, to.size);
    AccumulateGuard guard(*to.control, engine_);
    guard.take();
    find_reducer(op, target.type->element())->dense(to.address, bytes(origin.address), to.size);
}

void RdmaWindow::get_accumulate(const Buffer& origin, const Buffer& result, const Target& target,
                                Op op, Extras* extras) {
    const bool plain =
        !extras && alike(result, target) && (op == Op::no_op || alike(origin, target));
    const Shortcut at = plain ? accumulate_shortcut(target, target.count, op) : Shortcut{};
    if (at.size == 0)
        return accumulate_generally(Kind::get_accumulate, origin, &result, target, op, extras);
    engine_.tally().count(Kind::get_accumulate, Path::load_store, at.size);
    AccumulateGuard guard(*at.control, engine_);
    guard.take();
    copy_bytes(bytes(result.address), at.address, at.size);
    if (op == Op::no_op) return;
    note_store();
    find_reducer(op, target.type->element())->dense(at.address, bytes(origin.address), at.size);
}

void RdmaWindow::fetch_and_op(const void* origin, void* result, const Target& target, Op op) {
    const Datatype* type = target.type;
    if (!type->predefined())
        state_.refuse(Status::bad_type, "MPI_Fetch_and_op takes only a predefined datatype.");
    // Programs do pass one buffer for both, although MPI forbids it.
    ElementBuffer operand;
    if (op != Op::no_op) copy_element(operand.data(), origin, type->true_ub());

    const Shortcut at = accumulate_shortcut(target, 1, op);
    if (at.size == 0) {
        const Buffer one_result{result, 1, type};
        return accumulate_generally(Kind::fetch_and_op, {operand.data(), 1, type}, &one_result,
                                    {target.rank, target.displacement, 1, type}, op, nullptr);
    }
    engine_.tally().count(Kind::fetch_and_op, Path::load_store, at.size);
    AccumulateGuard guard(*at.control, engine_);
    guard.take();
    copy_bytes(bytes(result), at.address, at.size);
    if (op == Op::no_op) return;
    note_store();
    find_reducer(op, type->element())->dense(at.address, operand.data(), at.size);
}

void RdmaWindow::compare_and_swap(const void* origin, const void* expected, void* result,
                                  const Target& target) {
    if (!target.type->comparable()) {
        state_.refuse(
            Status::bad_type,
            "MPI_Compare_and_swap takes only a predefined integer, logical or byte datatype.");
    }
    const Shortcut at = accumulate_shortcut(target, 1, Op::replace);
    if (at.size == 0) return compare_and_swap_generally(origin, expected, result, target);
    note_store();
    engine_.tally().count(Kind::compare_and_swap, Path::load_store, at.size);
    AccumulateGuard guard(*at.control, engine_);
    guard.take();
    swap_if_equal(at.address, origin, expected, result, at.size);
}

}  // namespace farside::osc
