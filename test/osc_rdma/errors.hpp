#pragma once

#include <gtest/gtest.h>

#include "test/btl/chaos.hpp"
#include "test/osc_rdma/network.hpp"
#include "test/osc_rdma/words.hpp"

namespace farside::test {

namespace chaos = btl::chaos;
using osc::Flavor;
using osc::LockKind;
using Call = std::function<void()>;

inline Status status_of(const Call& call) {
    try {
        call();
    } catch (const Error& error) {
        return error.status();
    }
    return Status::ok;
}

#define EXPECT_STATUS(expected, ...) \
    EXPECT_STREQ(describe(status_of([&] { __VA_ARGS__; })), describe(Status::expected))

inline constexpr std::size_t count = 4000;

class Errors : public testing::Test {
protected:
    void TearDown() override { EXPECT_EQ(live_objects(), ""); }
};

}  // namespace farside::test
