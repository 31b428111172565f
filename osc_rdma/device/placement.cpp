#include "osc_rdma/device/placement.hpp"

#include <cstring>

#include "mca/accelerator/drivers.hpp"
#include "osc_rdma/device/device_reader.hpp"

namespace farside::osc {
namespace {

/// If any block is a device's, its driver copies them all.
accelerator::Location locate_buffer(const Buffer& buffer, std::string_view name) {
    if (buffer.count == 0 || buffer.type->size() == 0) return {};
    const auto* base = static_cast<const std::byte*>(buffer.address);
    Cursor cursor(*buffer.type, buffer.count);
    if (std::size_t size = 0;
        buffer.type->dense() && !__builtin_mul_overflow(buffer.count, buffer.type->size(), &size))
        return accelerator::locate(base, size, name);
    // Only from MPI_BOTTOM may a type lead into several allocations.
    if (base) return accelerator::locate(displaced(base, cursor.peek().offset), 1, name);
    accelerator::Location found;
    for (std::size_t left = buffer.count * buffer.type->size(); left != 0 && !found.device;) {
        const Run block = cursor.next(cursor.peek().length);
        const accelerator::Location location =
            accelerator::locate(displaced(base, block.offset), 1, name);
        if (!location.is_host()) found = location;
        left -= block.length;
    }
    return found;
}

}  // namespace

Placement place_buffers(const Buffer* origin, const Buffer* result, std::string_view result_name) {
    const auto from =
        origin ? locate_buffer(*origin, "the origin buffer") : accelerator::Location{};
    const auto to = result ? locate_buffer(*result, result_name) : accelerator::Location{};
    return {from.device, to.device, from.is_host() && to.is_host()};
}

void load_element(std::byte* to, const void* from, const Datatype& type, std::string_view name) {
    const auto size = static_cast<std::size_t>(type.true_ub());
    accelerator::Device* device = accelerator::locate(from, size, name).device;
    if (!device) return void(std::memcpy(to, from, size));
    const Buffer element{const_cast<void*>(from), 1, &type.by_element()};
    DeviceReader(*device, element, size).pack(to, size);
}

}  // namespace farside::osc
