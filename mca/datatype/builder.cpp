#include "mca/datatype/builder.hpp"

#include <algorithm>

#include "opal/error.hpp"

namespace farside {
namespace {

/// A layout of this many steps is copied into its user, where its ends can merge with their
/// neighbours. A longer one is referred to, or nesting could grow a layout exponentially.
constexpr std::size_t most_inlined_steps = 4;

[[noreturn]] void too_large() {
    fail(Status::bad_type,
         "a datatype's size or bounds do not fit in 63 bits; check its counts and displacements");
}

std::int64_t plus(auto left, auto right) {
    std::int64_t sum = 0;
    if (__builtin_add_overflow(left, right, &sum)) too_large();
    return sum;
}

std::int64_t minus(auto left, auto right) {
    std::int64_t difference = 0;
    if (__builtin_sub_overflow(left, right, &difference)) too_large();
    return difference;
}

std::int64_t times(auto left, auto right) {
    std::int64_t product = 0;
    if (__builtin_mul_overflow(left, right, &product)) too_large();
    return product;
}

/// Whether `count` strides cover exactly `distance`.
bool spans(std::uint64_t count, std::int64_t stride, std::int64_t distance) {
    std::int64_t product = 0;
    return !__builtin_mul_overflow(count, stride, &product) && product == distance;
}

bool is_block(const Datatype::Step& step) { return !step.is_loop() && step.count == 1; }

}  // namespace

Datatype::Builder::Builder() : result_(Ref<Datatype>::adopt(new Datatype)) {}

void Datatype::Builder::add(const Datatype& type, std::ptrdiff_t offset, std::size_t count,
                            std::ptrdiff_t stride) {
    const bool has_data = count != 0 && type.size_ != 0;
    add_element(type, has_data);
    if (count == 0) return;
    const std::ptrdiff_t last = plus(offset, times(count - 1, stride));
    add_bounds(type, std::min(offset, last), std::max(offset, last));
    if (!has_data) return;

    if (type.by_element_ && result_->element_ != Element::mixed) {
        if (!by_element_) by_element_ = std::make_unique<Builder>();
        by_element_->add(*type.by_element_, offset, count, stride);
    } else {
        by_element_.reset();
    }
    result_->size_ = static_cast<std::size_t>(plus(result_->size_, times(count, type.size_)));
    add_steps(type, offset, count, stride);
}

/// A piece without data has a say only until one with data comes.
void Datatype::Builder::add_element(const Datatype& type, bool has_data) {
    Datatype& result = *result_;
    if (result.size_ == 0) {
        if (!has_data && result.element_ != Element::mixed) return;
        result.element_ = type.element_;
        result.allowed_ = type.allowed_;
        result.covers_holes_ = type.covers_holes_;
    } else if (has_data) {
        result.allowed_ &= type.allowed_;
        if (result.element_ == type.element_) return;
        result.element_ = Element::mixed;
        result.allowed_ = 0;
    }
}

void Datatype::Builder::add_bounds(const Datatype& type, std::ptrdiff_t first,
                                   std::ptrdiff_t last) {
    Datatype& result = *result_;
    const std::ptrdiff_t lb = plus(first, type.lb_);
    const std::ptrdiff_t ub = plus(last, plus(type.lb_, type.extent_));
    result.lb_ = bounded_ ? std::min(result.lb_, lb) : lb;
    ub_ = bounded_ ? std::max(ub_, ub) : ub;
    bounded_ = true;
    if (type.size_ == 0) return;

    const std::ptrdiff_t true_lb = plus(first, type.true_lb_);
    const std::ptrdiff_t true_ub = plus(last, type.true_ub_);
    result.true_lb_ = result.size_ != 0 ? std::min(result.true_lb_, true_lb) : true_lb;
    result.true_ub_ = result.size_ != 0 ? std::max(result.true_ub_, true_ub) : true_ub;
    minus(result.true_ub_, result.true_lb_);  // so that no distance within the data overflows
}

void Datatype::Builder::add_steps(const Datatype& type, std::ptrdiff_t offset, std::size_t count,
                                  std::ptrdiff_t stride) {
    const Step& first = type.steps_.front();
    if (count == 1 && type.steps_.size() <= most_inlined_steps) {
        for (const Step& step : type.steps_) append(adopt(type, step, offset));
    } else if (type.steps_.size() == 1 &&
               (first.count == 1 || spans(first.count, first.stride, stride))) {
        Step step = adopt(type, first, offset);
        if (step.count == 1) step.stride = stride;
        step.count *= count;
        append(step);
    } else {
        append({.offset = offset, .stride = stride, .count = count, .what = name_body(type)});
    }
}

/// One of `owner`'s steps as a step of the result.
Datatype::Step Datatype::Builder::adopt(const Datatype& owner, Step step, std::ptrdiff_t offset) {
    step.offset = plus(step.offset, offset);
    if (step.is_loop()) step.what = name_body(owner.body_of(step));
    return step;
}

std::int64_t Datatype::Builder::name_body(const Datatype& body) {
    auto& bodies = result_->bodies_;
    const std::size_t oldest = bodies.size() - std::min(bodies.size(), most_inlined_steps);
    for (std::size_t index = oldest; index < bodies.size(); ++index) {
        if (bodies[index].get() == &body) return -static_cast<std::int64_t>(index);
    }
    bodies.emplace_back(body);
    result_->depth_ = std::max(result_->depth_, body.depth_ + 1);
    return -static_cast<std::int64_t>(bodies.size() - 1);
}

void Datatype::Builder::append(Step step) {
    if (!step.is_loop() && step.stride == step.what) {
        step.what *= static_cast<std::int64_t>(std::exchange(step.count, 1));
    }
    if (step.count == 1) step.stride = 0;

    auto& steps = result_->steps_;
    if (!steps.empty() && is_block(steps.back()) && is_block(step) &&
        steps.back().offset + steps.back().what == step.offset) {
        steps.back().what += step.what;
        return;
    }
    fold_last();
    steps.push_back(step);
}

/// Joins the last step to the one before if it carries on that one's pattern. This waits until the
/// last step can grow no more, since a long block is worth more than a long run.
void Datatype::Builder::fold_last() {
    auto& steps = result_->steps_;
    if (steps.size() < 2) return;
    const Step& last = steps.back();
    Step& before = steps[steps.size() - 2];
    if (before.what != last.what) return;
    const std::int64_t distance = minus(last.offset, before.offset);
    const std::int64_t stride = before.count == 1 ? distance : before.stride;
    if (!spans(before.count, stride, distance) || (last.count != 1 && last.stride != stride))
        return;
    before.stride = stride;
    before.count += last.count;
    steps.pop_back();
}

Ref<const Datatype> Datatype::Builder::finish() {
    return finish(result_->lb_, minus(ub_, result_->lb_));
}

Ref<const Datatype> Datatype::Builder::finish(std::ptrdiff_t lb, std::ptrdiff_t extent) {
    Datatype& result = *result_;
    fold_last();
    result.steps_.shrink_to_fit();
    result.lb_ = lb;
    result.extent_ = extent;
    const auto size = static_cast<std::ptrdiff_t>(result.size_);
    const bool one_block = result.steps_.size() == 1 && is_block(result.steps_.front());
    result.dense_ = (size == 0 || (one_block && !result.covers_holes_)) && result.true_lb_ == 0 &&
                    extent == size;
    if (by_element_) result.by_element_ = by_element_->finish(lb, extent);
    return std::move(result_);
}

}  // namespace farside
