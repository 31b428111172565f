#pragma once

#include <optional>

#include "osc_rdma/device/device_reader.hpp"
#include "osc_rdma/operation.hpp"
#include "osc_rdma/request.hpp"

namespace farside::osc {

/// An operation on its way into records, which can be resumed whenever there is credit.
struct PendingOperation {
    /// In a dynamic window, an operation probes all its runs before it touches any.
    PendingOperation(const Operation& checked, Request* its_request, bool probes_first)
        : operation(checked),
          request(its_request),
          target(*operation.type, operation.count),
          unprobed(probes_first ? operation.size : 0) {
        if (probes_first) probed.emplace(*operation.type, operation.count);
        if (operation.origin.type) origin.emplace(*operation.origin.type, operation.origin.count);
        if (accelerator::Device* device = operation.placement.origin)
            reader = std::make_unique<DeviceReader>(*device, operation.origin, operation.size);
    }

    Operation operation;
    Request* request;
    Cursor target;
    std::optional<Cursor> probed;
    std::optional<Cursor> origin;
    std::unique_ptr<DeviceReader> reader;  ///< takes the place of that, for device memory
    std::size_t unprobed;
    std::size_t unwritten = operation.size;
    bool begun = false;
    std::uint8_t flags = 0;  ///< of its next record
    /// Once its call has returned, the program may free the datatypes.
    std::array<Ref<const Datatype>, 3> kept_types;
};

}  // namespace farside::osc
