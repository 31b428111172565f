#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "test/osc_rdma/job.hpp"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();
#endif

namespace farside::test {

/// Bytes that the whole process has allocated and not freed.
inline std::int64_t heap_in_use() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes());
#else
    const auto heap = mallinfo2();
    return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
#endif
}

using Word = std::int64_t;

/// A window of any flavour that holds `count` words on each rank, zeroes at first.
class Words {
public:
    Words(Rank& rank, osc::Flavor flavor, std::size_t count, bool single_intrinsic = false)
        : heap_(count), mine_(heap_) {
        const std::size_t size = count * sizeof(Word);
        const bool dynamic = flavor == osc::Flavor::dynamic;
        window_ =
            rank.create_window({.flavor = flavor,
                                .base = flavor == osc::Flavor::create ? heap_.data() : nullptr,
                                .size = dynamic ? 0 : size,
                                .single_intrinsic = single_intrinsic});
        if (dynamic) {
            window_->attach(heap_.data(), size);
        } else {
            mine_ = {reinterpret_cast<Word*>(window_->local_segment().base), count};
            std::fill(mine_.begin(), mine_.end(), 0);
        }
        starts_ = rank.gather(dynamic ? reinterpret_cast<std::ptrdiff_t>(heap_.data()) : 0);
    }

    osc::Window* operator->() const { return window_.get(); }
    [[nodiscard]] std::span<Word> mine() const { return mine_; }
    [[nodiscard]] bool all_equal(Word value) const {
        return std::all_of(mine_.begin(), mine_.end(), [&](Word held) { return held == value; });
    }

    [[nodiscard]] osc::Target at(int rank, std::ptrdiff_t index, std::size_t count = 1) const {
        return {rank, starts_[rank] + index * std::ptrdiff_t{sizeof(Word)}, count, word.get()};
    }
    [[nodiscard]] osc::Buffer of(const Word& value) const {
        return {const_cast<Word*>(&value), 1, word.get()};
    }
    [[nodiscard]] osc::Buffer of(const std::vector<Word>& values) const {
        return {const_cast<Word*>(values.data()), values.size(), word.get()};
    }

    const Ref<const Datatype> word = Datatype::predefined(Element::int64);

private:
    std::vector<Word> heap_;
    std::span<Word> mine_;
    std::vector<std::ptrdiff_t> starts_;
    Ref<osc::Window> window_;
};

}  // namespace farside::test
