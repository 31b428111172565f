#pragma once

#include "insight/check/access_map.hpp"
#include "insight/timed_call.hpp"

namespace farside::insight {

/// An operation that has been issued, and that the program has not yet completed.
struct IssuedOperation {
    Statement statement;
    int rank = 0;
    Access target;
    Access source;  ///< the program's buffers that it reads
    Access result;
    std::optional<std::uint64_t> source_print;
    std::optional<std::uint64_t> result_print;
    bool excused = false;  ///< its buffers are already the subject of a finding

    [[nodiscard]] std::size_t blocks() const noexcept {
        return target.blocks.size() + source.blocks.size() + result.blocks.size();
    }
};

/// An operation's arguments, which the engine has accepted.
struct Arguments {
    osc::Target target;
    Use use;
    std::array<std::optional<osc::Buffer>, 2> sources{};
    std::optional<osc::Buffer> result{};

    /// Of the data. The receiving side may be larger.
    [[nodiscard]] std::size_t bytes() const noexcept {
        return result ? target.count * target.type->size()
                      : sources[0]->count * sources[0]->type->size();
    }
};

/// Of an operation with very many blocks, it has the first.
IssuedOperation make_operation(const Statement& statement, const Arguments& arguments,
                               std::uint32_t displacement_unit);

}  // namespace farside::insight
