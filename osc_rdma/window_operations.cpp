// Put, get and the accumulates: the choice of a path.

#include "osc_rdma/direct.hpp"
#include "osc_rdma/window.hpp"

namespace farside::osc {

using wire::Action;

namespace {

bool alike(const Buffer& buffer, const Target& target) noexcept {
    return buffer.type == target.type && buffer.count == target.count;
}

bool notifies(const Extras* extras) noexcept { return extras && extras->notify; }

/// Room for any one element, or for two that can be compared.
using ElementBuffer = std::array<std::byte, cache_line>;

void copy_element(std::byte* to, const void* from, std::size_t size) noexcept {
    size == 8 ? std::memcpy(to, from, 8) : std::memcpy(to, from, size);
}

}  // namespace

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
            conversation.origin.keep_order();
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
    const Member* member = fast_path().member_with(Reach::indirect, target.rank);
    if (!member || notifies(extras)) return false;
    const Run run = FastPath::locate(*member, target);
    if (run.length == 0 || run.length > ShortOperation::max_size) return false;
    const bool accumulates = action != Action::put && action != Action::get;
    if (state_.fast_path.nic_atomics || (accumulates && !target.type->allows(op))) return false;

    const auto guard = engine_.lock();
    Conversation* conversation = member->conversation;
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

void RdmaWindow::put(const Buffer& origin, const Target& target, Extras* extras) {
    if (alike(origin, target)) {
        Counter* counter =
            notifies(extras) ? notifications_.find(target.rank, *extras->notify) : nullptr;
        open_if_mapped(target);
        if (fast_path().try_put(origin.address, target)) {
            if (counter) counter->fetch_add(1);
            return;
        }
        if (try_batch(Kind::put, Action::put, Op::no_op, target, origin.address, nullptr, extras))
            return;
    }
    perform(Kind::put, check_put(state_, origin, target), extras);
}

void RdmaWindow::get(const Buffer& result, const Target& target, Extras* extras) {
    if (alike(result, target) && !notifies(extras)) {
        open_if_mapped(target);
        // Waiting for a finished request makes no progress, so a program that polls by them needs
        // some.
        if (fast_path().try_get(result.address, target)) return give_way_sometimes();
        if (try_batch(Kind::get, Action::get, Op::no_op, target, nullptr, result.address, extras))
            return;
    }
    perform(Kind::get, check_get(state_, result, target), extras);
}

void RdmaWindow::accumulate(const Buffer& origin, const Target& target, Op op, Extras* extras) {
    if (alike(origin, target) && !notifies(extras) && op != Op::no_op &&
        (fast_path().try_accumulate(origin.address, target, op) ||
         try_batch(Kind::accumulate, Action::accumulate, op, target, origin.address, nullptr,
                   extras))) {
        return;
    }
    perform(Kind::accumulate, check_accumulate(state_, origin, nullptr, target, op), extras);
}

void RdmaWindow::get_accumulate(const Buffer& origin, const Buffer& result, const Target& target,
                                Op op, Extras* extras) {
    fetch_and_accumulate(Kind::get_accumulate, origin, result, target, op, extras);
}

void RdmaWindow::fetch_and_op(const void* origin, void* result, const Target& target, Op op) {
    const Datatype* type = target.type;
    if (!type->predefined())
        state_.refuse(Status::bad_type, "MPI_Fetch_and_op takes only a predefined datatype.");
    // Programs do pass one buffer for both, although MPI forbids it.
    ElementBuffer operand;
    if (op != Op::no_op) copy_element(operand.data(), origin, type->true_ub());
    fetch_and_accumulate(Kind::fetch_and_op, {operand.data(), 1, type}, {result, 1, type},
                         {target.rank, target.displacement, 1, type}, op, nullptr);
}

void RdmaWindow::compare_and_swap(const void* origin, const void* expected, void* result,
                                  const Target& target) {
    if (!target.type->comparable()) {
        state_.refuse(
            Status::bad_type,
            "MPI_Compare_and_swap takes only a predefined integer, logical or byte datatype.");
    }
    const Target one{target.rank, target.displacement, 1, target.type};
    if (fast_path().try_compare_and_swap(origin, expected, result, one)) return;
    const std::size_t size = target.type->size();
    ElementBuffer operands;
    copy_element(operands.data(), origin, size);
    copy_element(operands.data() + size, expected, size);
    if (!try_batch(Kind::compare_and_swap, Action::compare_and_swap, Op::replace, one,
                   operands.data(), result, nullptr)) {
        perform(Kind::compare_and_swap,
                check_compare_and_swap(state_, operands.data(), result, one), nullptr);
    }
}

/// Opens a mapped rank for a plainly correct operation, so that it can take the fast path although
/// it is the epoch's first.
void RdmaWindow::open_if_mapped(const Target& target) {
    const Member* member = fast_path().member_with(Reach::closed, target.rank);
    if (!member || !member->mapped || FastPath::locate(*member, target).length == 0) return;
    const auto guard = engine_.lock();
    if (member->reach.load(std::memory_order_relaxed) == Reach::closed) epochs_.open(target.rank);
}

void RdmaWindow::fetch_and_accumulate(Kind kind, const Buffer& origin, const Buffer& result,
                                      const Target& target, Op op, Extras* extras) {
    if (alike(result, target) && (op == Op::no_op || alike(origin, target))) {
        if (!extras &&
            fast_path().try_get_accumulate(kind, origin.address, result.address, target, op))
            return;
        if (try_batch(kind, Action::get_accumulate, op, target, origin.address, result.address,
                      extras))
            return;
    }
    const Operation operation = check_accumulate(state_, origin, &result, target, op);
    if (operation.size < operation.count * operation.type->size()) [[unlikely]] {
        // Fewer operands than elements: the result is still the whole target.
        if (notifies(extras)) notifications_.find(target.rank, *extras->notify);
        perform(kind, check_accumulate(state_, origin, &result, target, Op::no_op), nullptr);
        state_.locked([&] {
            epochs_.flusher().complete_all(Completeness::local);
            epochs_.flusher().raise_errors();
        });
    }
    perform(kind, operation, extras);
}

void RdmaWindow::perform(Kind kind, const Operation& operation, Extras* extras) {
    Counter* counter =
        notifies(extras) ? notifications_.find(operation.rank, *extras->notify) : nullptr;
    const bool for_nic = state_.fast_path.nic_atomics && operation.accumulates();
    const std::optional<Path> path =
        fast_path().direct_member(operation.rank) && !for_nic
            ? std::nullopt
            : state_.locked([&] { return perform_with_lock(operation, extras); });
    if (!path) {
        perform_directly(operation, state_.members[operation.rank], engine_);
        if (counter) counter->fetch_add(1);
        if (operation.origin.type) fast_path().note_store();
        if (extras && operation.result.type) give_way_sometimes();
    }
    if (operation.size != 0 || notifies(extras)) {
        engine_.tally().count(kind, path.value_or(Path::load_store), operation.size);
    }
}

/// Returns nothing if the operation is still to be done, by load and store.
std::optional<Path> RdmaWindow::perform_with_lock(const Operation& operation, Extras* extras) {
    const Member& member = state_.members[operation.rank];
    if (member.reach.load(std::memory_order_relaxed) == Reach::closed) epochs_.open(operation.rank);

    if (state_.fast_path.nic_atomics && operation.accumulates()) [[unlikely]] {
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
