#include "osc_rdma/remote/leases.hpp"

#include "opal/log.hpp"

namespace farside::osc {

using wire::Subject;

const Leases::Lease* Leases::find(std::int64_t offset) const noexcept {
    const auto next = borrowed_.upper_bound(offset);
    if (next == borrowed_.begin()) return nullptr;
    const Lease& lease = std::prev(next)->second;
    return offset < lease.bounds.high ? &lease : nullptr;
}

const Leases::Lease* Leases::borrow(Interval wanted) {
    const Lease* lease = find(wanted.low);
    if (!lease) {
        channel_.tell({.subject = Subject::lease_query},
                      bytes_of(wire::LeaseQuery{wanted.low, channel_.link().transport().index}));
        const std::uint64_t query = ++queries_;
        channel_.wait_until([&] { return answers_ >= query; });
        lease = find(wanted.low);
    }
    return lease && lease->bounds.holds(wanted) ? lease : nullptr;
}

void Leases::revoke(std::int64_t start) {
    channel_.tell({.subject = Subject::revocation}, bytes_of(start));
    ++revocations_;
}

void Leases::on_message(Subject subject, ByteView body) {
    switch (subject) {
        case Subject::lease_query: return lend(wire::take<wire::LeaseQuery>(body));
        case Subject::lease: return keep(body);
        case Subject::revocation:
            borrowed_.erase(wire::take<std::int64_t>(body));
            return channel_.tell({.subject = Subject::lease_return});
        default:
            if (revocations_ == 0) wire::malformed("the return of a lease that wasn't revoked");
            --revocations_;
    }
}

void Leases::lend(const wire::LeaseQuery& query) {
    Regions::Region* region = memory_.regions().find(query.offset);
    if (!region) return channel_.tell({.subject = Subject::lease}, bytes_of(wire::Lease{0, 0}));

    Transport* transport = channel_.engine().router().find_transport(query.transport);
    const btl::Exposure* exposure = transport && channel_.engine().settings().rdma
                                        ? memory_.expose(*region, *transport)
                                        : nullptr;
    const ByteView key = exposure ? exposure->key : ByteView();
    if (channel_.dynamic()) region->borrowers.insert(channel_.peer());
    channel_.tell({.subject = Subject::lease},
                  bytes_of(wire::Lease{region->bounds.low, region->bounds.high}), key);
}

void Leases::keep(ByteView body) {
    const auto [low, high] = wire::take<wire::Lease>(body);
    if (answers_++ == queries_ || low < 0 || low > high) wire::malformed("lease");
    if (low == high) return;

    Lease lease{{low, high}, !body.empty(), {}};
    try {
        Link& link = channel_.link();
        if (lease.registered) lease.memory = link.port().import(link.peer(), body);
    } catch (const Error& error) {
        explain(Topic::osc, channel_.link().process().describe(),
                " will be reached by messages, not by RDMA: ", error.what());
    }
    borrowed_.try_emplace(low, std::move(lease));
}

}  // namespace farside::osc
