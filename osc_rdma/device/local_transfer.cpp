#include "osc_rdma/device/local_transfer.hpp"

#include "osc_rdma/device/device_reader.hpp"
#include "osc_rdma/device/staged_target.hpp"

namespace farside::osc {
namespace {

struct Side {
    Buffer buffer;
    accelerator::Device* device;

    [[nodiscard]] std::byte* base() const noexcept {
        return static_cast<std::byte*>(buffer.address);
    }
};

void copy_between(Staging& staging, const Side& to, const Side& from, std::size_t size) {
    Cursor target(*to.buffer.type, to.buffer.count);
    Cursor source(*from.buffer.type, from.buffer.count);
    if (to.device && from.device)
        return staging.copy(*to.device, to.base(), target, from.base(), source, size);
    if (from.device) {
        staging.finish();  // the reader's queue would overtake earlier writes
        for (DeviceReader reader(*from.device, from.buffer, size); size != 0;) {
            const ByteView piece = reader.next(size);
            unpack(to.base(), target, piece.data(), piece.size());
            size -= piece.size();
        }
    } else if (from.buffer.type->dense()) {
        staging.unpack(*to.device, to.base(), target, from.base(), size);
    } else {
        for (Bytes packed(std::min(size, Staging::max_bytes)); size != 0;) {
            const std::size_t piece = std::min(size, packed.size());
            pack(packed.data(), from.base(), source, piece);
            staging.unpack(*to.device, to.base(), target, packed.data(), piece);
            size -= piece;
        }
    }
}

void apply_in_chunks(Staging& staging, const Operation& operation, StagedTarget target,
                     AccumulateGuard& guard) {
    const Placement& placement = operation.placement;
    const std::size_t factor = wire::data_factor(operation.action, operation.op);
    std::optional<DeviceReader> reader;
    std::optional<Cursor> origin;
    std::optional<Cursor> result;
    if (factor != 0 && placement.origin) {
        reader.emplace(*placement.origin, operation.origin, operation.size);
    } else if (factor != 0) {
        origin.emplace(*operation.origin.type, operation.origin.count);
    }
    if (operation.result.type) result.emplace(*operation.result.type, operation.result.count);

    const std::size_t limit = std::min(
        operation.size, AccumulateLock::max_bytes - AccumulateLock::max_bytes % operation.unit());
    Bytes operands(limit * factor);
    Bytes old(result ? limit : 0);
    const Reducer* reducer = find_reducer(operation.op, operation.element);
    Cursor runs(*operation.type, operation.count);
    for (std::size_t left = operation.size; left != 0;) {
        const std::size_t size = std::min(left, limit);
        if (reader) reader->pack(operands.data(), size);
        if (origin) pack(operands.data(), operation.origin_base(), *origin, size * factor);
        for (std::size_t done = 0; done != size;) {
            Run run = runs.next(size - done);
            run.offset += operation.offset;
            target.apply({operation.action, false, run, operands.data() + done * factor,
                          run.bytes() * factor, reducer, operation.unit()},
                         result ? old.data() + done : nullptr, guard);
            done += run.bytes();
        }
        guard.drop();
        if (result && placement.result) {
            staging.unpack(*placement.result, operation.result_base(), *result, old.data(), size);
        } else if (result) {
            unpack(operation.result_base(), *result, old.data(), size);
        }
        left -= size;
    }
}

/// Not even an error leaves a copy running, since the program may then free its buffers.
void run_to_completion(Staging& staging, auto start) {
    try {
        start();
    } catch (...) {
        staging.drain();
        throw;
    }
    staging.finish();
}

}  // namespace

void transfer_locally(Staging& staging, const Operation& operation, std::byte* memory,
                      accelerator::Device* device) {
    const Side target{{displaced(memory, operation.offset), operation.count, operation.type},
                      device};
    run_to_completion(staging, [&] {
        operation.action == wire::Action::put
            ? copy_between(staging, target, {operation.origin, operation.placement.origin},
                           operation.size)
            : copy_between(staging, {operation.result, operation.placement.result}, target,
                           operation.size);
    });
}

void perform_staged(Staging& staging, const Operation& operation, std::byte* memory,
                    Regions* regions, AccumulateGuard& guard) {
    if (operation.size == 0) return;
    const Regions::Region* region = regions ? regions->find(operation.span.low) : nullptr;
    const bool is_uniform = !regions || (region && region->bounds.holds(operation.span));
    accelerator::Device* device = region ? region->location.device : nullptr;
    if (is_uniform && !operation.accumulates() && (device || operation.placement.device()))
        return transfer_locally(staging, operation, memory, device);
    run_to_completion(staging, [&] {
        apply_in_chunks(staging, operation, StagedTarget(staging, memory, regions), guard);
    });
}

}  // namespace farside::osc
