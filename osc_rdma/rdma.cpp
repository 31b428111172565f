#include "osc_rdma/rdma.hpp"

namespace farside::osc {
namespace {

/// After this many small transfers without a synchronisation, a burst is better coalesced.
constexpr unsigned small_transfers_before_burst = 4;
constexpr std::size_t max_transfers_in_flight = 256;

/// Where `size` bytes of a layout start, if they are one block.
std::optional<std::int64_t> start_of_block(const Datatype& type, std::size_t count,
                                           std::size_t size) {
    if (type.dense()) return 0;
    const Run first = Cursor(type, count).peek();
    return first.length >= size ? std::optional(first.offset) : std::nullopt;
}

}  // namespace

bool Rdma::is_worthwhile(const Operation& operation) {
    const btl::Capabilities& transport = channel_.link().capabilities();
    if (!window_.engine.settings().rdma) {
        least_size_ = SIZE_MAX;
        return false;
    }
    if (transport.put != btl::Rdma::hardware && transport.get != btl::Rdma::hardware) {
        least_size_ = std::max<std::size_t>(transport.rdma_threshold, 1);
    }
    const btl::Rdma offer = operation.action == wire::Action::put ? transport.put : transport.get;
    if (offer == btl::Rdma::none) return false;
    if (operation.size >= transport.rdma_threshold) return true;
    // A message that is going anyway carries a small operation for free. Within a node a transfer
    // is a system call, and never the cheaper.
    return offer == btl::Rdma::hardware && !transport.node_local && origin_.gate_open() &&
           !origin_.has_batch() && small_transfers_++ < small_transfers_before_burst;
}

bool Rdma::consider_transfer(const Operation& operation, Request* request) {
    if (!is_worthwhile(operation)) return false;
    const bool is_put = operation.action == wire::Action::put;
    const Buffer& buffer = is_put ? operation.origin : operation.result;
    const auto local_start = start_of_block(*buffer.type, buffer.count, operation.size);
    const auto remote_start = start_of_block(*operation.type, operation.count, operation.size);
    if (!local_start || !remote_start) return false;

    origin_.pass_gate();
    window_.wait_for(channel_.peer(), [&] { return in_flight_.size() < max_transfers_in_flight; });
    const std::int64_t offset = operation.offset + *remote_start;
    const Leases::Lease* lease =
        leases_.borrow({offset, offset + static_cast<std::int64_t>(operation.size)});
    if (!lease || !lease->memory) return false;

    const auto start = [&](Transfer& transfer) {
        Link& link = channel_.link();
        std::byte* local = displaced(static_cast<std::byte*>(buffer.address), *local_start);
        const std::uint64_t remote = offset - lease->bounds.low;
        is_put
            ? link.port().put(link.peer(), local, operation.size, *lease->memory, remote, transfer)
            : link.port().get(link.peer(), local, operation.size, *lease->memory, remote, transfer);
    };
    if (!channel_.link().is_local()) {
        post(*lease, request, start);
        return true;
    }
    // The copy is made in this call. The kernel refuses a page that its owner has protected, to
    // learn of writes, whereas a message raises the fault that the owner is waiting for.
    return !post_and_wait(*lease, start).failure;
}

void Rdma::wait_for_all() {
    const Mark last = mark();
    window_.wait_for(channel_.peer(), [&] { return reached(last); });
}

void Rdma::on_transfer_done(Transfer& transfer, const btl::Failure& outcome) noexcept {
    if (transfer.outcome) {
        *transfer.outcome = {true, outcome, transfer.fetched};
    } else if (transfer.request) {
        transfer.request->finish_child(outcome.status);
    } else if (!failure) {
        failure = outcome;
    }
    while (!in_flight_.empty() && in_flight_.front()->done) in_flight_.pop()->recycle();
}

bool Rdma::break_off() noexcept {
    bool any_request = false;
    for (std::size_t index = 0; index < in_flight_.size(); ++index) {
        Transfer& transfer = *in_flight_[index];
        transfer.outcome = nullptr;
        any_request |= !transfer.done && transfer.request;
    }
    return any_request;
}

/// Transfers are left only if the program never closed the window, and is ending.
Rdma::~Rdma() {
    while (!in_flight_.empty()) {
        Transfer& transfer = *in_flight_.pop();
        transfer.owner = nullptr;
        if (transfer.done) {
            transfer.recycle();
        } else if (transfer.request) {
            transfer.request->finish_child(Status::wrong_epoch);
        }
    }
}

}  // namespace farside::osc
