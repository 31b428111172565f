#include "osc_rdma/device/staged_target.hpp"

namespace farside::osc {

/// Calls `visit(device, base, piece, packed_offset)` for parts of the run that each lie in one
/// region. The device is null for host memory.
void StagedTarget::for_each_piece(const Run& run, auto visit) {
    if (!regions_) return visit(nullptr, base_, run, 0);
    const auto region_at = [&](std::int64_t offset) -> const Regions::Region& {
        const Regions::Region* region = regions_->find(offset);
        if (!region) fail(Status::out_of_range, "memory was detached while it was in use.");
        return *region;
    };
    const auto visit_in = [&](const Regions::Region& region, Run piece, std::size_t packed) {
        piece.offset -= region.bounds.low;
        visit(region.location.device, displaced(base_, region.bounds.low), piece, packed);
    };
    const auto length = static_cast<std::int64_t>(run.length);
    const std::optional<Interval> span =
        repeat({run.offset, run.offset + length}, run.count, run.stride);
    if (const Regions::Region& first = region_at(run.offset); span && first.bounds.holds(*span))
        return visit_in(first, run, 0);

    std::size_t packed = 0;
    for (std::int64_t block = 0; std::cmp_less(block, run.count); ++block) {
        std::int64_t low = run.offset + block * run.stride;
        for (const std::int64_t high = low + length; low != high;) {
            const Regions::Region& region = region_at(low);
            const std::int64_t end = std::min(high, region.bounds.high);
            visit_in(region, {low, static_cast<std::uint64_t>(end - low)}, packed);
            packed += end - low;
            low = end;
        }
    }
}

void StagedTarget::read(std::byte* packed, const Run& run) {
    for_each_piece(run,
                   [&](Staging::Device* device, std::byte* base, const Run& piece, std::size_t at) {
                       device ? staging_.read(*device, packed + at, base, piece)
                              : read_run(packed + at, base, piece);
                   });
}

void StagedTarget::write(const Run& run, const std::byte* packed) {
    for_each_piece(run,
                   [&](Staging::Device* device, std::byte* base, const Run& piece, std::size_t at) {
                       device ? staging_.write(*device, base, piece, packed + at)
                              : write_run(base, piece, packed + at);
                   });
}

void StagedTarget::apply(const wire::Decoded& record, std::byte* old, AccumulateGuard& guard) {
    using wire::Action;
    const Run& run = record.run;
    const std::size_t size = run.bytes();
    bool needs_locks = false;  // neighbours accumulate on host memory themselves
    if (record.action != Action::put && record.action != Action::get) {
        for_each_piece(run, [&](const Staging::Device* device, auto&&... /*where*/) {
            needs_locks = needs_locks || !device;
        });
    }
    needs_locks ? guard.take(run) : guard.drop();

    if (record.action == Action::put) return write(run, record.data);
    if (old) read(old, run);
    if (record.action == Action::compare_and_swap) {
        if (old && std::memcmp(old, record.data + size, size) == 0) write(run, record.data);
        return;
    }
    if (record.data_size == 0) return;

    values_.resize(size);
    old ? void(std::memcpy(values_.data(), old, size)) : read(values_.data(), run);
    record.reducer->dense(values_.data(), record.data, size);
    const auto is_for_short_int = [&](const auto& by_element) {
        return record.reducer == &by_element[static_cast<std::size_t>(Element::int16_int32)];
    };
    if (std::ranges::none_of(best_reducers, is_for_short_int)) return write(run, values_.data());
    for_each_field(run,
                   [&](const Run& field, std::int64_t at) { write(field, values_.data() + at); });
}

}  // namespace farside::osc
