// Put, get and the accumulates. A plain, short one for a rank that messages reach is appended to
// that rank's batch. Any other is checked in full, and then done by load and store or given to the
// rank's PeerTraffic.

#include "osc_rdma/direct/direct.hpp"
#include "osc_rdma/window/window.hpp"

namespace farside::osc {
namespace {

bool alike(const Buffer& buffer, const Target& target) noexcept {
    return buffer.type == target.type && buffer.count == target.count;
}

bool notifies(const Extras* extras) noexcept { return extras && extras->notify; }

constexpr wire::Action action_of(Kind kind) noexcept {
    using enum wire::Action;
    return std::array{put, get, accumulate, get_accumulate, get_accumulate, compare_and_swap}
        [static_cast<std::size_t>(kind)];
}

/// Room for any one element, or for two that can be compared.
using ElementBuffer = std::array<std::byte, cache_line>;

void copy_element(std::byte* to, const void* from, std::size_t size) noexcept {
    size == 8 ? std::memcpy(to, from, 8) : std::memcpy(to, from, size);
}

/// For the calls that take one element: whether a derived type will do, as a duplicate does.
bool passes_for_predefined(const PeerTable& peers, const Datatype& type) {
    return type.dense() && type.size() == element_size(type.element()) &&
           peers.tolerates(Slip::harmless, "it takes only a predefined datatype");
}

}  // namespace

/// Calls `issue(request)`, with a request if the caller wants one, and returns what that does.
template <class Issue>
[[gnu::always_inline]] inline auto RdmaWindow::with_request(PeerTraffic& traffic, Extras* extras,
                                                            Issue&& issue) {
    Request* request = extras && extras->wants_request ? &engine_.requests().begin() : nullptr;
    try {
        const auto outcome = issue(request);
        epochs_.flusher().note(traffic);
        if (request) {
            traffic.origin.fetch_if_idle();
            traffic.origin.keep_order();
            extras->request = engine_.requests().publish(*request, handle_);
        }
        return outcome;
    } catch (...) {
        if (request) Requests::abandon(*request);
        throw;
    }
}

[[gnu::noinline]] bool RdmaWindow::try_short_rdma(Kind kind, PeerTraffic& traffic, const Run& run,
                                                  void* local, Extras* extras) {
    const Direction direction = kind == Kind::put ? Direction::put : Direction::get;
    if (!traffic.prefers_rdma(direction, run.length, !epochs_.is_passive())) return false;
    return dispatcher_.with_buffers_safe([&] {
        return with_request(traffic, extras, [&](Request* request) {
            if (!traffic.rdma.try_block(direction, static_cast<std::byte*>(local), run, request))
                return false;
            note_indirect(peers_[traffic.channel.peer()]);
            engine_.counters().count(kind, Path::rdma, run.length);
            return true;
        });
    });
}

/// Local data must be laid out as the target's. Returns false, having done nothing, for whatever
/// is unusual or wrong.
[[gnu::always_inline]] inline bool RdmaWindow::try_append(Kind kind, Op op, const Target& target,
                                                          const void* data, void* result,
                                                          Extras* extras) {
    const TargetSegment* segment = direct_.segment_with(Reach::indirect, target.rank);
    if (!segment || notifies(extras)) return false;
    const Run run = segment->locate(target);
    if (run.length == 0 || run.length > ShortOperation::max_size) return false;
    const bool accumulates = kind >= Kind::accumulate;
    if (accumulates && (direct_.nic_atomics() || !target.type->allows(op))) return false;

    const auto guard = dispatcher_.enter(call_of(kind, extras));
    auto& peer = static_cast<WindowPeer&>(const_cast<TargetSegment&>(*segment));
    PeerTraffic* traffic = peer.appendable;
    if (!traffic ||
        attachments_.find(peer, {run.offset, run.offset + static_cast<std::int64_t>(run.length)}))
        return false;
    const Direction direction = kind == Kind::put ? Direction::put : Direction::get;
    if (!accumulates && run.length >= traffic->channel.link().protocols.shortest_rdma(direction) &&
        try_short_rdma(kind, *traffic, run, kind == Kind::put ? const_cast<void*>(data) : result,
                       extras))
        return true;
    const ShortOperation operation{{action_of(kind), 0, op, target.type->element(),
                                    static_cast<std::uint32_t>(run.length), run.offset},
                                   data,
                                   result};
    return with_request(
        *traffic, extras, [&](Request * request) __attribute__((always_inline)) {
            traffic->origin.append(operation, request);
            note_indirect(peer);
            engine_.counters().count(kind, Path::message, run.length);
            return true;
        });
}

/// An epoch's first operation on a rank opens it. For a plainly correct one that can come first.
[[gnu::always_inline]] inline void RdmaWindow::open_if_plain(Kind kind, const Target& target,
                                                             const Extras* extras) {
    const TargetSegment* segment = direct_.segment_with(Reach::closed, target.rank);
    if (segment && segment->locate(target).length != 0) [[unlikely]] {
        const auto guard = dispatcher_.enter(call_of(kind, extras));
        std::ignore = epochs_.try_open(target.rank);
    }
}

/// The commonest calls are tried apart from the rest, which would cost them a large stack frame.
[[gnu::always_inline]] inline bool RdmaWindow::is_plain(const Buffer& buffer, const Target& target,
                                                        const Extras* extras) const noexcept {
    return !extras && alike(buffer, target) && !direct_.may_have_driver();
}

void RdmaWindow::put(const Buffer& origin, const Target& target, Extras* extras) {
    if (!is_plain(origin, target, extras) ||
        !try_append(Kind::put, Op::no_op, target, origin.address, nullptr, nullptr))
        put_in_full(origin, target, extras);
}

void RdmaWindow::get(const Buffer& result, const Target& target, Extras* extras) {
    if (!is_plain(result, target, extras) ||
        !try_append(Kind::get, Op::no_op, target, nullptr, result.address, nullptr))
        get_in_full(result, target, extras);
}

void RdmaWindow::accumulate(const Buffer& origin, const Target& target, Op op, Extras* extras) {
    if (!is_plain(origin, target, extras) || op == Op::no_op ||
        !try_append(Kind::accumulate, op, target, origin.address, nullptr, nullptr))
        accumulate_in_full(origin, target, op, extras);
}

[[gnu::noinline]] void RdmaWindow::put_in_full(const Buffer& origin, const Target& target,
                                               Extras* extras) {
    if (direct_.may_have_driver() &&
        try_with_driver(Kind::put, &origin, nullptr, target, Op::replace, extras)) [[unlikely]]
        return;
    if (alike(origin, target)) {
        SharedCount* counter =
            notifies(extras) ? notifications_.find(target.rank, *extras->notify) : nullptr;
        open_if_plain(Kind::put, target, extras);
        if (try_append(Kind::put, Op::no_op, target, origin.address, nullptr, extras)) return;
        if (direct_.try_put<Buffers::on_host>(origin.address, target)) {
            if (counter) counter->fetch_add(1);
            return;
        }
    }
    perform(Kind::put, check_put(peers_, origin, target), extras);
}

[[gnu::noinline]] void RdmaWindow::get_in_full(const Buffer& result, const Target& target,
                                               Extras* extras) {
    if (direct_.may_have_driver() &&
        try_with_driver(Kind::get, nullptr, &result, target, Op::no_op, extras)) [[unlikely]]
        return;
    if (alike(result, target) && !notifies(extras)) {
        open_if_plain(Kind::get, target, extras);
        if (try_append(Kind::get, Op::no_op, target, nullptr, result.address, extras) ||
            direct_.try_get<Buffers::on_host>(result.address, target))
            return after_fetch(Kind::get, target.rank, extras);
    }
    perform(Kind::get, check_get(peers_, result, target), extras);
}

[[gnu::noinline]] void RdmaWindow::accumulate_in_full(const Buffer& origin, const Target& target,
                                                      Op op, Extras* extras) {
    if (direct_.may_have_driver() &&
        try_with_driver(Kind::accumulate, &origin, nullptr, target, op, extras)) [[unlikely]]
        return;
    if (alike(origin, target) && !notifies(extras) && op != Op::no_op && target.type->allows(op)) {
        open_if_plain(Kind::accumulate, target, extras);
        if (try_append(Kind::accumulate, op, target, origin.address, nullptr, extras) ||
            direct_.try_accumulate<Buffers::on_host>(origin.address, target, op)) {
            return;
        }
    }
    perform(Kind::accumulate, check_accumulate(peers_, origin, nullptr, target, op), extras);
}

void RdmaWindow::get_accumulate(const Buffer& origin, const Buffer& result, const Target& target,
                                Op op, Extras* extras) {
    if (direct_.may_have_driver() &&
        try_with_driver(Kind::get_accumulate, &origin, &result, target, op, extras)) [[unlikely]]
        return;
    fetch_and_accumulate(Kind::get_accumulate, origin, result, target, op, extras);
}

void RdmaWindow::get_accumulate_as(Kind kind, const Buffer& origin, const Buffer& result,
                                   const Target& target, Op op) {
    if (!try_with_driver(kind, &origin, &result, target, op, nullptr))
        fetch_and_accumulate(kind, origin, result, target, op, nullptr);
}

void RdmaWindow::fetch_and_op(const void* origin, void* result, const Target& target, Op op) {
    const Datatype* type = target.type;
    if (!type->predefined() && !passes_for_predefined(peers_, *type))
        fail(Status::bad_type, "MPI_Fetch_and_op takes only a predefined datatype.");
    if (direct_.may_have_driver()) [[unlikely]]
        return fetch_and_op_with_driver(origin, result, {target.rank, target.displacement, 1, type},
                                        op);
    // Programs do pass one buffer for both, although MPI forbids it.
    ElementBuffer operand;
    if (op != Op::no_op) copy_element(operand.data(), origin, type->true_ub());
    fetch_and_accumulate(Kind::fetch_and_op, {operand.data(), 1, type}, {result, 1, type},
                         {target.rank, target.displacement, 1, type}, op, nullptr);
}

void RdmaWindow::compare_and_swap(const void* origin, const void* expected, void* result,
                                  const Target& target) {
    const Datatype& type = *target.type;
    if (!type.comparable() &&
        !((type.allows(Op::band) || type.allows(Op::land)) && passes_for_predefined(peers_, type)))
        fail(Status::bad_type,
             "MPI_Compare_and_swap takes only a predefined integer, logical or byte datatype.");
    const Target one{target.rank, target.displacement, 1, target.type};
    const std::size_t size = target.type->size();
    ElementBuffer operands;
    if (direct_.may_have_driver()) [[unlikely]] {
        if (try_swap_with_driver(origin, expected, result, one, operands.data())) return;
    } else {
        copy_element(operands.data(), origin, size);
        copy_element(operands.data() + size, expected, size);
    }
    open_if_plain(Kind::compare_and_swap, one, nullptr);
    if (try_append(Kind::compare_and_swap, Op::replace, one, operands.data(), result, nullptr) ||
        direct_.try_compare_and_swap<Buffers::on_host>(operands.data(), operands.data() + size,
                                                       result, one)) {
        return;
    }
    perform(Kind::compare_and_swap, check_compare_and_swap(peers_, operands.data(), result, one),
            nullptr);
}

[[gnu::always_inline]] inline void RdmaWindow::fetch_and_accumulate(Kind kind, const Buffer& origin,
                                                                    const Buffer& result,
                                                                    const Target& target, Op op,
                                                                    Extras* extras) {
    if (alike(result, target) && (op == Op::no_op || alike(origin, target))) {
        if (!notifies(extras) && target.type->allows(op)) open_if_plain(kind, target, extras);
        if (try_append(kind, op, target, origin.address, result.address, extras))
            return after_fetch(kind, target.rank, extras);
        if (!extras && direct_.try_get_accumulate<Buffers::on_host>(kind, origin.address,
                                                                    result.address, target, op))
            return;
    }
    fetch_in_full(kind, origin, result, target, op, extras, {});
}

void RdmaWindow::fetch_in_full(Kind kind, const Buffer& origin, const Buffer& result,
                               const Target& target, Op op, Extras* extras,
                               const Placement& placement) {
    Operation operation = check_accumulate(peers_, origin, &result, target, op);
    operation.placement = placement;
    if (operation.size < operation.count * operation.type->size()) [[unlikely]] {
        // Fewer operands than elements: the result is still the whole target.
        if (notifies(extras)) notifications_.find(target.rank, *extras->notify);
        Operation fetch = check_accumulate(peers_, origin, &result, target, Op::no_op);
        fetch.placement = {nullptr, placement.result, placement.is_host};
        perform_placed(kind, fetch, nullptr);
        dispatcher_.locked(call_of(kind, extras), [&] {
            epochs_.flusher().complete_all(Completeness::local);
            epochs_.flusher().raise_errors();
        });
    }
    perform_placed(kind, operation, extras);
}

[[gnu::noinline]] void RdmaWindow::perform(Kind kind, const Operation& operation, Extras* extras) {
    SharedCount* counter =
        notifies(extras) ? notifications_.find(operation.rank, *extras->notify) : nullptr;
    const bool for_nic = direct_.nic_atomics() && operation.accumulates();
    std::byte* memory = peers_.peek(operation.rank).memory;
    const std::optional<Path> path = direct_.segment_with(Reach::direct, operation.rank) && !for_nic
                                         ? std::nullopt
                                         : dispatcher_.locked(call_of(kind, extras), [&] {
                                               return perform_in_epoch(operation, extras, memory);
                                           });
    if (!path) {
        if (operation.placement.device() ||
            (memory_.has_device_memory() && operation.rank == peers_.self())) [[unlikely]] {
            perform_here_staged(operation, memory);
        } else {
            perform_directly(operation, memory, peers_.peek(operation.rank).locks(), memory_);
        }
        if (counter) counter->fetch_add(1);
        if (operation.origin.type) direct_.note_store();
    }
    if (operation.result.type) after_fetch(kind, operation.rank, extras);
    if (operation.size != 0 || notifies(extras))
        engine_.counters().count(kind, path.value_or(Path::load_store), operation.size);
}

/// Whether load and store can do an operation in a dynamic window, without overtaking one that went
/// another way. If so, its offsets count from `memory`. Later ones are tried in the same way first.
bool RdmaWindow::find_attached(const Operation& operation, std::byte*& memory) {
    WindowPeer& peer = peers_[operation.rank];
    const bool is_behind =
        (peer.traffic && !peer.traffic->is_idle()) || dispatcher_.errors.has_deferred(peer.rank);
    std::byte* start =
        direct_.nic_atomics() || is_behind ? nullptr : attachments_.find(peer, operation.span);
    peer.set_reach(start ? Reach::attached : Reach::indirect);
    if (start) memory = displaced(start, -operation.span.low);
    return start != nullptr;
}

/// Returns nothing if the operation is still to be done, by load and store on `memory`.
std::optional<Path> RdmaWindow::perform_in_epoch(const Operation& operation, Extras* extras,
                                                 std::byte*& memory) {
    if (epochs_.try_open(operation.rank)) return perform_indirectly(operation, extras, memory);
    epochs_.tolerate_operation(operation.rank);
    const std::optional<Path> path = perform_indirectly(operation, extras, memory);
    epochs_.complete_on(operation.rank, Completeness::remote);
    return path;
}

std::optional<Path> RdmaWindow::perform_indirectly(const Operation& operation, Extras* extras,
                                                   std::byte*& memory) {
    if (peers_.dynamic() && find_attached(operation, memory)) return std::nullopt;
    WindowPeer& peer = peers_[operation.rank];
    if (peer.traffic) peer.traffic->await_earlier_transfers();
    if (direct_.nic_atomics() && operation.accumulates()) [[unlikely]] {
        PeerTraffic& traffic = dispatcher_.with(operation.rank);
        const auto by_nic = [&](Request* request) {
            if (!traffic.rdma.try_atomics(operation, request)) return false;
            if (notifies(extras))
                traffic.rdma.wait_for_all(), traffic.origin.notify(*extras->notify);
            return true;
        };
        if (with_request(traffic, extras, by_nic)) return Path::rdma;
    }
    if (peer.mapped) return std::nullopt;
    if (operation.rank == peers_.self()) {
        for_each_run(operation, SIZE_MAX, [&](const Run& run) {
            if (!memory_.regions().cover(run))
                fail(Status::out_of_range, memory_.regions().explain_gap(run), ".");
            return true;
        });
        return std::nullopt;
    }
    PeerTraffic& traffic = dispatcher_.with(operation.rank);
    const Path path = with_request(traffic, extras, [&](Request* request) {
        return traffic.issue(operation, extras ? extras->notify : std::nullopt, request,
                             !epochs_.is_passive());
    });
    note_indirect(peer);
    return path;
}

}  // namespace farside::osc
