#include "osc_rdma/device/staging.hpp"

#include <algorithm>
#include <cstring>

namespace farside::osc {

using accelerator::Copy;

std::byte* Staging::Lane::claim(std::size_t size) {
    if (used + size > max_bytes) {
        start_held();
        queue->mark(slot);
        slot = (slot + 1) % accelerator::Queue::slots;
        is_marked = false;
        used = 0;
        queue->wait(slot);
    }
    return queue->buffer(slot) + std::exchange(used, used + size);
}

void Staging::Lane::start(const Copy& copy) {
    start_held();
    is_marked = false;
    queue->copy(copy);
}

void Staging::Lane::start_held() {
    if (held.length == 0) return;
    is_marked = false;
    queue->copy(std::exchange(held, {nullptr, nullptr, 0}));
}

void Staging::Lane::finish() {
    start_held();
    if (!std::exchange(is_marked, true)) queue->mark(slot);
    queue->wait(slot);
    used = 0;
}

Staging::Lane& Staging::lane_of(Device& device) {
    Lane& lane = lanes_[&device];
    if (!lane.queue) lane.queue = device.lease_queue();
    return lane;
}

void Staging::prepare(Device& device) {
    lane_of(device);
    const accelerator::QueueLease for_reader = device.lease_queue();
}

void Staging::write(Device& device, std::byte* base, const Run& run, const std::byte* packed) {
    Lane& lane = lane_of(device);
    std::byte* pinned = lane.claim(run.bytes());
    std::memcpy(pinned, packed, run.bytes());
    std::byte* to = displaced(base, run.offset);
    if (run.count != 1) {
        return lane.start(
            {to, pinned, run.length, run.count, run.stride, static_cast<std::int64_t>(run.length)});
    }
    // One copy can't span two allocations, so only writes from the same base are joined.
    Copy& held = lane.held;
    if (held.length != 0 && held.to + held.length == to && held.from + held.length == pinned &&
        base != nullptr && lane.held_base == base) {
        held.length += run.length;
        return;
    }
    lane.start_held();
    held = {to, pinned, run.length};
    lane.held_base = base;
}

void Staging::unpack(Device& device, std::byte* base, Cursor& cursor, const std::byte* packed,
                     std::size_t size) {
    for (std::size_t done = 0; done != size;) {
        const Run run = cursor.next(std::min(size - done, max_bytes));
        if (cursor.covers_holes()) {
            for_each_field(run, [&](const Run& field, std::int64_t at) {
                write(device, base, field, packed + done + at);
            });
        } else {
            write(device, base, run, packed + done);
        }
        done += run.bytes();
    }
}

void Staging::read(Device& device, std::byte* packed, const std::byte* base, const Run& run) {
    Lane& lane = lane_of(device);
    std::byte* pinned = lane.claim(run.bytes());
    lane.start({pinned, displaced(base, run.offset), run.length, run.count,
                static_cast<std::int64_t>(run.length), run.stride});
    lane.finish();
    std::memcpy(packed, pinned, run.bytes());
}

void Staging::copy(Device& device, std::byte* to_base, Cursor& to, const std::byte* from_base,
                   Cursor& from, std::size_t size) {
    Lane& lane = lane_of(device);
    while (size != 0) {
        // Blocks of one length pair off. Otherwise the longer is cut into rows like the other's.
        const bool target_leads = to.peek().length <= from.peek().length;
        Cursor& leader = target_leads ? to : from;
        Cursor& follower = target_leads ? from : to;
        const Run ahead = follower.peek();
        const bool pairs = ahead.length == leader.peek().length;
        const Run rows =
            leader.next(std::min<std::size_t>(size, pairs ? ahead.bytes() : ahead.length));
        Run other = follower.next(rows.bytes());
        if (!pairs) other.stride = static_cast<std::int64_t>(rows.length);
        const Run& target = target_leads ? rows : other;
        const Run& source = target_leads ? other : rows;
        lane.start({displaced(to_base, target.offset), displaced(from_base, source.offset),
                    rows.length, rows.count, target.stride, source.stride});
        size -= rows.bytes();
    }
}

void Staging::finish() {
    for (auto& [device, lane] : lanes_) {
        if (lane.queue) lane.finish();
    }
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Staging::drain() noexcept try { finish(); } catch (const std::exception&) {
    failure_ = std::current_exception();  // the copy may have been another window's
}

bool Staging::poll() noexcept try {
    bool is_done = true;
    for (auto& [device, lane] : lanes_) {
        if (!lane.queue) continue;
        lane.start_held();
        if (!std::exchange(lane.is_marked, true)) lane.queue->mark(lane.slot);
        is_done = lane.queue->has_reached(lane.slot) && is_done;
    }
    return is_done;
} catch (const std::exception&) {
    failure_ = std::current_exception();
    return true;
}

}  // namespace farside::osc
