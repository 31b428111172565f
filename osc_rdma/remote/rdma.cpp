#include "osc_rdma/remote/rdma.hpp"

namespace farside::osc {
namespace {

constexpr std::size_t max_transfers_in_flight = 256;

/// Where `size` bytes of a layout start, if they are one block.
std::optional<std::int64_t> start_of_block(const Datatype& type, std::size_t count,
                                           std::size_t size) {
    if (type.dense()) return 0;
    const Run first = Cursor(type, count).peek();
    return first.length >= size ? std::optional(first.offset) : std::nullopt;
}

}  // namespace

bool Rdma::try_transfer(const Operation& operation, Request* request) {
    const bool is_put = operation.action == wire::Action::put;
    const Buffer& buffer = is_put ? operation.origin : operation.result;
    const auto local_start = start_of_block(*buffer.type, buffer.count, operation.size);
    const auto remote_start = start_of_block(*operation.type, operation.count, operation.size);
    if (!local_start || !remote_start) return false;

    origin_.pass_gate();
    channel_.wait_until([&] { return in_flight_.size() < max_transfers_in_flight; });
    const std::int64_t offset = operation.offset + *remote_start;
    const Leases::Lease* lease =
        leases_.borrow({offset, offset + static_cast<std::int64_t>(operation.size)});
    if (!lease || !lease->memory) return false;

    const auto start = [&](Flight& flight) {
        Link& link = channel_.link();
        std::byte* local = displaced(static_cast<std::byte*>(buffer.address), *local_start);
        const std::uint64_t remote = offset - lease->bounds.low;
        is_put
            ? void(link.port().put(link.peer(), local, operation.size, *lease->memory, remote,
                                   flight))
            : link.port().get(link.peer(), local, operation.size, *lease->memory, remote, flight);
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
    channel_.wait_until([&] { return reached(last); });
}

void Rdma::on_transfer_done(Flight& flight, const btl::Failure& outcome) noexcept {
    if (flight.outcome) {
        *flight.outcome = {true, outcome, flight.fetched};
    } else if (flight.request) {
        flight.request->finish_child(outcome.status);
    } else if (!failure) {
        failure = outcome;
    }
    while (!in_flight_.empty() && in_flight_.front()->done) in_flight_.pop()->recycle();
}

bool Rdma::break_off() noexcept {
    bool any_request = false;
    for (std::size_t index = 0; index < in_flight_.size(); ++index) {
        Flight& flight = *in_flight_[index];
        flight.outcome = nullptr;
        any_request |= !flight.done && flight.request;
    }
    return any_request;
}

/// Transfers are left only if the program never closed the window, and is ending.
Rdma::~Rdma() {
    while (!in_flight_.empty()) {
        Flight& flight = *in_flight_.pop();
        flight.owner = nullptr;
        if (flight.done) {
            flight.recycle();
        } else if (flight.request) {
            flight.request->finish_child(Status::wrong_epoch);
        }
    }
}

}  // namespace farside::osc
