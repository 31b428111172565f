#pragma once

#include <cstddef>
#include <memory>

#include "mca/datatype/datatype.hpp"

namespace farside {

/// Makes one layout from pieces given in type-map order. It merges them as they come, so a long
/// regular description never takes more memory than its result.
class FARSIDE_API Datatype::Builder {
public:
    Builder();

    /// Appends `count` items, the first at `offset` bytes and each `stride` after the last.
    void add(const Datatype& type, std::ptrdiff_t offset, std::size_t count, std::ptrdiff_t stride);
    /// Appends `count` consecutive items.
    void add(const Datatype& type, std::ptrdiff_t offset, std::size_t count) {
        add(type, offset, count, type.extent());
    }

    /// Whether no piece so far has had data.
    [[nodiscard]] bool empty() const noexcept { return result_->size_ == 0; }

    // Either ends the builder's use.
    /// With bounds that just enclose those of the pieces.
    [[nodiscard]] Ref<const Datatype> finish();
    [[nodiscard]] Ref<const Datatype> finish(std::ptrdiff_t lb, std::ptrdiff_t extent);

private:
    void add_element(const Datatype& type, bool has_data);
    void add_bounds(const Datatype& type, std::ptrdiff_t first, std::ptrdiff_t last);
    void add_steps(const Datatype& type, std::ptrdiff_t offset, std::size_t count,
                   std::ptrdiff_t stride);
    Step adopt(const Datatype& owner, Step step, std::ptrdiff_t offset);
    std::int64_t name_body(const Datatype& body);
    void append(Step step);
    void fold_last();

    Ref<Datatype> result_;
    bool bounded_ = false;
    std::ptrdiff_t ub_ = 0;
    std::unique_ptr<Builder> by_element_;  ///< while all data so far has holes in its elements
};

}  // namespace farside
