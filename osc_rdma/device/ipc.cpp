// Puts and gets that this rank's GPU copies straight to and from a neighbour's.

#include "osc_rdma/device/local_transfer.hpp"
#include "osc_rdma/peer/peer_traffic.hpp"

namespace farside::osc {

/// The copy is over when this returns, so no key is revoked under it.
[[gnu::noinline]] bool PeerTraffic::try_ipc(const Operation& operation) {
    accelerator::Device* device = operation.placement.device();
    // With no memory on a GPU a rank may have no context, and making one takes the GPU's memory.
    if (!device) device = memory_.device();
    if (!device || operation.accumulates() || operation.size == 0 ||
        !channel.link().transport.is_shared_memory() || !channel.engine().settings().rdma)
        return false;
    if (!keys.find(operation.span.low)) keys.query(operation.span.low);
    if (!keys.map(operation.span, *device)) return false;
    origin.pass_gate();
    std::byte* start = keys.map(operation.span, *device);  // other threads may have come by
    if (!start) return false;
    transfer_locally(channel.engine().staging(), operation, displaced(start, -operation.span.low),
                     device);
    return true;
}

}  // namespace farside::osc
