#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "opal/error.hpp"

namespace farside {

inline std::string message_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "nothing was thrown";
}

}  // namespace farside

/// The statement throws an Error that has these words.
#define EXPECT_SAYS(statement, words) \
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, message_of([&] { statement; }))
