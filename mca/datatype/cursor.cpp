#include "mca/datatype/cursor.hpp"

#include <algorithm>

namespace farside {
namespace {

/// Wraps around: the position after the last block need not be representable.
std::int64_t moved(std::int64_t offset, std::int64_t stride, std::uint64_t times = 1) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(offset) +
                                     static_cast<std::uint64_t>(stride) * times);
}

Run run_of(const Datatype::Step& step, std::int64_t origin) {
    return {.offset = moved(origin, step.offset),
            .length = static_cast<std::uint64_t>(step.what),
            .count = step.count,
            .stride = step.stride};
}

}  // namespace

void Cursor::start(const Datatype& type, std::size_t count) {
    const auto steps = type.steps();
    if (steps.empty() || count == 0) return;

    if (steps.size() == 1 && type.depth() == 0) {
        Run run = run_of(steps.front(), 0);
        if (run.count == 1) run.stride = type.extent();
        if (count == 1 || moved(0, run.stride, run.count) == type.extent()) {
            run.count *= count;
            if (run.stride == steps.front().what) run.length *= std::exchange(run.count, 1);
            if (run.count == 1) run.stride = 0;
            run_ = run;
            return;
        }
    }

    if (type.depth() >= inline_frames) deep_frames_ = std::make_unique<Frame[]>(type.depth() + 1);
    frames()[depth_++] = {
        .body = &type, .step = steps.data(), .origin = 0, .stride = type.extent(), .passes = count};
}

void Cursor::advance() noexcept {
    Frame* const stack = frames();
    Frame* frame = stack + depth_ - 1;
    while (true) {
        const auto steps = frame->body->steps();
        if (frame->step == steps.data() + steps.size()) {
            if (--frame->passes == 0) {
                --frame;
                continue;
            }
            frame->step = steps.data();
            frame->origin = moved(frame->origin, frame->stride);
        }
        const Datatype::Step& step = *frame->step++;
        if (!step.is_loop()) {
            run_ = run_of(step, frame->origin);
            depth_ = static_cast<std::uint32_t>(frame - stack + 1);
            return;
        }
        const Datatype& body = frame->body->body_of(step);
        frame[1] = {.body = &body,
                    .step = body.steps().data(),
                    .origin = moved(frame->origin, step.offset),
                    .stride = step.stride,
                    .passes = step.count};
        ++frame;
    }
}

Run Cursor::split(std::size_t limit) noexcept {
    Run piece = run_;
    std::uint64_t finished = 0;
    if (taken_ == 0 && run_.length <= limit) {
        finished = piece.count = limit / run_.length;
    } else {
        piece = rest_of_block();
        piece.length = std::min<std::uint64_t>(piece.length, limit);
        taken_ += piece.length;
        if (taken_ < run_.length) return piece;
        taken_ = 0;
        finished = 1;
    }
    run_.offset = moved(run_.offset, run_.stride, finished);
    run_.count -= finished;
    return piece;
}

}  // namespace farside
