#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "mca/datatype/datatype.hpp"

namespace farside {

/// `count` blocks of `length` bytes, the first at `offset` and each `stride` after the last.
struct Run {
    std::int64_t offset;
    std::uint64_t length;
    std::uint64_t count = 1;
    std::int64_t stride = 0;

    [[nodiscard]] std::uint64_t bytes() const noexcept { return length * count; }
};

/// `base + offset`, also where pointer arithmetic isn't defined: from MPI_BOTTOM, or one stride
/// beyond the last block.
template <class Byte>
Byte* displaced(Byte* base, std::int64_t offset) noexcept {
    return reinterpret_cast<Byte*>(reinterpret_cast<std::uintptr_t>(base) +
                                   static_cast<std::uintptr_t>(offset));
}

/// Walks the data of `count` items in type-map order, in the longest runs that it can: many items
/// of a one-block type are one run. Allocates nothing unless the type is nested unusually deep.
class Cursor {
public:
    /// `type` must outlive the cursor.
    Cursor(const Datatype& type, std::size_t count) : covers_holes_(type.covers_holes()) {
        if (type.dense()) {
            run_ = {.offset = 0, .length = type.size() * count};
        } else {
            start(type, count);
        }
    }

    /// The next run, of 1 to `limit` bytes: whole blocks if one fits, or else a part of one.
    /// There must be data left, and `limit` must be positive.
    Run next(std::size_t limit) noexcept {
        if (run_.count == 0) advance();
        if (taken_ != 0 || run_.bytes() > limit) return split(limit);
        const Run whole = run_;
        run_.count = 0;
        return whole;
    }

    /// What next() would give if there were no limit. There must be data left.
    Run peek() noexcept {
        if (run_.count == 0) advance();
        return taken_ == 0 ? run_ : rest_of_block();
    }

    /// See Datatype::covers_holes().
    [[nodiscard]] bool covers_holes() const noexcept { return covers_holes_; }

private:
    /// A loop under way.
    struct Frame {
        const Datatype* body;
        const Datatype::Step* step;  ///< the next one
        std::int64_t origin;         ///< of this pass
        std::int64_t stride;
        std::uint64_t passes;  ///< left, counting this one
    };
    static constexpr std::size_t inline_frames = 4;

    void start(const Datatype& type, std::size_t count);
    void advance() noexcept;
    Run split(std::size_t limit) noexcept;

    [[nodiscard]] Run rest_of_block() const noexcept {
        return {.offset = run_.offset + static_cast<std::int64_t>(taken_),
                .length = run_.length - taken_};
    }
    Frame* frames() noexcept { return deep_frames_ ? deep_frames_.get() : frames_.data(); }

    Run run_{.offset = 0, .length = 0, .count = 0};  ///< what is left of the current step
    std::uint64_t taken_ = 0;                        ///< from the first block of `run_`
    std::uint32_t depth_ = 0;
    bool covers_holes_;
    std::unique_ptr<Frame[]> deep_frames_;
    std::array<Frame, inline_frames> frames_;  ///< only the first `depth_` are initialised
};

}  // namespace farside
