#pragma once

#include <chrono>

#include "mca/inspection.hpp"
#include "mca/lines/lines.hpp"

namespace farside::insight {

using Nanoseconds = std::uint64_t;

inline Nanoseconds now() noexcept {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// A call as the program's text has it.
struct Statement {
    CallSite site;
    osc::Call call;

    [[nodiscard]] std::string in_words() const {
        return lines::call_and_place(name_of(call), site);
    }
    auto operator<=>(const Statement&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// One execution of a statement.
struct TimedCall {
    Statement statement;
    Nanoseconds start = 0;
    Nanoseconds end = 0;
    int rank = osc::no_rank;  ///< the window's, that it is aimed at
    std::uint64_t bytes = 0;  ///< of the target's memory

    [[nodiscard]] bool is_operation() const noexcept { return statement.call < osc::Call::fence; }
};

/// An epoch that is open.
struct Epoch {
    Statement opening;
    Nanoseconds start;
    bool exclusive = false;
};

}  // namespace farside::insight
