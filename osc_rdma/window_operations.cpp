// Put, get and the accumulates: first the fast path, then the choice between the others.

#include "osc_rdma/direct.hpp"
#include "osc_rdma/window.hpp"

namespace farside::osc {
namespace {

bool alike(const Buffer& buffer, const Target& target) noexcept {
    return buffer.type == target.type && buffer.count == target.count;
}

bool notifies(const Extras* extras) noexcept { return extras && extras->notify; }

std::byte* bytes(void* address) noexcept { return static_cast<std::byte*>(address); }

/// Room for any one element, or for two that can be compared.
using ElementBuffer = std::array<std::byte, 32>;

void copy_element(std::byte* to, const void* from, std::size_t size) noexcept {
    size == 8 ? std::memcpy(to, from, 8) : std::memcpy(to, from, size);
}

}  // namespace

inline RdmaWindow::Shortcut RdmaWindow::shortcut(const Target& target,
                                                 std::size_t count) const noexcept {
    const Member* member = direct_member(target.rank);
    if (!member || !target.type->dense()) return {};
    std::uint64_t size = 0;
    std::uint64_t offset = 0;
    std::uint64_t end = 0;
    if (__builtin_mul_overflow(count, target.type->size(), &size) ||
        __builtin_mul_overflow(static_cast<std::uint64_t>(target.displacement),
                               std::uint64_t{member->displacement_unit}, &offset) ||
        __builtin_add_overflow(offset, size, &end) || end > member->size) {
        return {};
    }
    return {member->memory + offset, size, member->control};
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

[[gnu::noinline]] void RdmaWindow::put_generally(const Buffer& origin, const Target& target,
                                                 Extras* extras) {
    perform(Kind::put, check_put(state_, origin, target), extras);
}

[[gnu::noinline]] void RdmaWindow::get_generally(const Buffer& result, const Target& target,
                                                 Extras* extras) {
    perform(Kind::get, check_get(state_, result, target), extras);
}

[[gnu::noinline]] void RdmaWindow::accumulate_generally(Kind kind, const Buffer& origin,
                                                        const Buffer* result, const Target& target,
                                                        Op op, Extras* extras) {
    const Operation operation = check_accumulate(state_, origin, result, target, op);
    if (result && operation.size < operation.count * operation.type->size()) [[unlikely]] {
        // Fewer operands than elements: the result is still the whole target.
        if (notifies(extras)) notifications_.find(target.rank, *extras->notify);
        perform(kind, check_accumulate(state_, origin, result, target, Op::no_op), nullptr);
        const auto guard = engine_.lock();
        epochs_.flusher().complete_all(Completeness::local);
        epochs_.flusher().raise_errors();
    }
    perform(kind, operation, extras);
}

[[gnu::noinline]] void RdmaWindow::compare_and_swap_generally(const void* origin,
                                                              const void* expected, void* result,
                                                              const Target& target) {
    const std::size_t size = target.type->size();
    ElementBuffer operands;
    copy_element(operands.data(), origin, size);
    copy_element(operands.data() + size, expected, size);
    perform(Kind::compare_and_swap, check_compare_and_swap(state_, operands.data(), result, target),
            nullptr);
}

void RdmaWindow::perform(Kind kind, const Operation& operation, Extras* extras) {
    Counter* counter =
        notifies(extras) ? notifications_.find(operation.rank, *extras->notify) : nullptr;
    const bool for_nic = state_.nic_atomics && operation.accumulates();
    const std::optional<Path> path = direct_member(operation.rank) && !for_nic
                                         ? std::nullopt
                                         : perform_with_lock(operation, extras);
    if (!path) {
        if (counter) __builtin_prefetch(counter, 1);
        perform_directly(operation, state_.members[operation.rank], engine_);
        if (counter) counter->fetch_add(1);
        if (operation.origin.type) note_store();
        if (extras && operation.result.type) give_way_sometimes();
    }
    if (operation.size != 0 || notifies(extras)) {
        engine_.tally().count(kind, path.value_or(Path::load_store), operation.size);
    }
}

/// Returns nothing if the operation is still to be done, by load and store.
std::optional<Path> RdmaWindow::perform_with_lock(const Operation& operation, Extras* extras) {
    const auto guard = engine_.lock();
    const Member& member = state_.members[operation.rank];
    if (member.reach.load(std::memory_order_relaxed) == Reach::closed) epochs_.open(operation.rank);

    if (state_.nic_atomics && operation.accumulates()) [[unlikely]] {
        Conversation& conversation = state_.conversation(operation.rank);
        if (conversation.rdma.try_atomics(operation)) {
            if (notifies(extras)) conversation.origin.notify(*extras->notify);
            epochs_.flusher().note(conversation);
            return Path::rdma;
        }
    }
    if (member.mapped) return std::nullopt;
    if (operation.rank != state_.rank) return perform_remotely(operation, extras);

    if (!for_each_run(operation, SIZE_MAX,
                      [&](const Run& run) { return state_.regions.cover(run); })) {
        state_.refuse(Status::out_of_range,
                      "the operation reaches memory that isn't attached to the window.");
    }
    return std::nullopt;
}

Path RdmaWindow::perform_remotely(const Operation& operation, Extras* extras) {
    Conversation& conversation = state_.conversation(operation.rank);
    const auto issue = [&](std::optional<int> notify, Request* request) {
        const Path path = conversation.issue(operation, notify, request);
        epochs_.flusher().note(conversation);
        return path;
    };
    if (!extras) return issue(std::nullopt, nullptr);
    if (!extras->wants_request) return issue(extras->notify, nullptr);

    Request& request = engine_.requests().begin();
    try {
        const Path path = issue(extras->notify, &request);
        if (operation.result.type) conversation.origin.send_if_idle();
        extras->request = engine_.requests().publish(request, state_.config.handle);
        return path;
    } catch (...) {
        Requests::abandon(request);
        throw;
    }
}

}  // namespace farside::osc
