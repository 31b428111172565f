// Put, get and the accumulates that the fast path left: checks, and the choice of a path.

#include "osc_rdma/direct.hpp"
#include "osc_rdma/window.hpp"

namespace farside::osc {

using wire::Action;

/// Calls `issue(request)`, with a request if the caller wants one, and returns what that does.
template <class Issue>
[[gnu::always_inline]] inline auto RdmaWindow::with_request(Conversation& conversation,
                                                            Extras* extras, Issue&& issue) {
    Request* request = extras && extras->wants_request ? &engine_.requests().begin() : nullptr;
    try {
        const auto outcome = issue(request);
        epochs_.flusher().note(conversation);
        if (request) {
            conversation.origin.fetch_if_idle();
            extras->request = engine_.requests().publish(*request, state_.config.handle);
        }
        return outcome;
    } catch (...) {
        if (request) Requests::abandon(*request);
        throw;
    }
}

/// Adds a short, plainly correct operation to an open conversation's batch, if that takes no wait.
[[gnu::always_inline]] inline bool RdmaWindow::try_batch(Kind kind, Action action, Op op,
                                                         const Target& target, const void* data,
                                                         void* result, Extras* extras) {
    if (static_cast<unsigned>(target.rank) >= size_ || notifies(extras)) return false;
    const Member& member = state_.members[target.rank];
    if (member.reach.load(std::memory_order_acquire) != Reach::indirect) return false;
    const Run run = locate(member, target, target.count);
    if (run.length == 0 || run.length > ShortOperation::max_size) return false;
    const bool accumulates = action != Action::put && action != Action::get;
    if (state_.nic_atomics || (accumulates && !target.type->allows(op))) return false;

    const auto guard = engine_.lock();
    Conversation* conversation = member.conversation;
    if (!conversation || (!accumulates && !conversation->rdma.declines(run.length))) return false;
    const ShortOperation operation{
        {action, 0, op, target.type->element(), static_cast<std::uint32_t>(run.length), run.offset},
        data,
        result};
    const bool issued = with_request(
        *conversation, extras, [&](Request * request) __attribute__((always_inline)) {
            return conversation->origin.try_issue(operation, request);
        });
    if (issued) engine_.tally().count(kind, Path::message, run.length);
    return issued;
}

void RdmaWindow::put_generally(const Buffer& origin, const Target& target, Extras* extras) {
    if (alike(origin, target) &&
        try_batch(Kind::put, Action::put, Op::no_op, target, origin.address, nullptr, extras))
        return;
    perform(Kind::put, check_put(state_, origin, target), extras);
}

void RdmaWindow::get_generally(const Buffer& result, const Target& target, Extras* extras) {
    if (alike(result, target) &&
        try_batch(Kind::get, Action::get, Op::no_op, target, nullptr, result.address, extras))
        return;
    perform(Kind::get, check_get(state_, result, target), extras);
}

void RdmaWindow::accumulate_generally(Kind kind, const Buffer& origin, const Buffer* result,
                                      const Target& target, Op op, Extras* extras) {
    if (result ? alike(*result, target) && (op == Op::no_op || alike(origin, target)) &&
                     try_batch(kind, Action::get_accumulate, op, target, origin.address,
                               result->address, extras)
               : alike(origin, target) && op != Op::no_op &&
                     try_batch(kind, Action::accumulate, op, target, origin.address, nullptr,
                               extras)) {
        return;
    }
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

void RdmaWindow::compare_and_swap_generally(const void* origin, const void* expected, void* result,
                                            const Target& target) {
    const std::size_t size = target.type->size();
    ElementBuffer operands;
    copy_element(operands.data(), origin, size);
    copy_element(operands.data() + size, expected, size);
    if (try_batch(Kind::compare_and_swap, Action::compare_and_swap, Op::replace,
                  {target.rank, target.displacement, 1, target.type}, operands.data(), result,
                  nullptr)) {
        return;
    }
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
    return with_request(conversation, extras, [&](Request* request) {
        return conversation.issue(operation, extras ? extras->notify : std::nullopt, request);
    });
}

}  // namespace farside::osc
