#pragma once

// Operations that this process carries out itself, where some of the memory is a device's. They
// need the engine's lock, and are complete when they return.

#include "osc_rdma/device/staging.hpp"
#include "osc_rdma/direct/direct.hpp"

namespace farside::osc {

/// A put or get whose target offsets count from `memory`, which is all `device`'s, or all the
/// host's if that is null. One side at least is on a device.
void transfer_locally(Staging& staging, const Operation& operation, std::byte* memory,
                      accelerator::Device* device);

/// Any operation, on memory as StagedTarget takes it.
void perform_staged(Staging& staging, const Operation& operation, std::byte* memory,
                    Regions* regions, AccumulateGuard& guard);

}  // namespace farside::osc
