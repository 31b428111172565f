#pragma once

#include <gtest/gtest.h>
#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

#include "test/btl/transport.hpp"

/// Cases apply by capability; the caller's `expect=` keeps an absence from hiding.
#define ONLY_IF(condition) \
    if (!(condition)) GTEST_SKIP() << "applies only if " #condition

namespace farside::btl::test {

/// Bytes that differ with the seed and the position.
inline Bytes pattern(std::size_t size, std::uint64_t seed) {
    Bytes bytes(round_up(size, 8));
    for (std::size_t at = 0; at < size; at += 8) {
        seed = (seed + 1) * 0x9E3779B97F4A7C15U;
        store(&bytes[at], seed ^ (seed >> 29U));
    }
    bytes.resize(size);
    return bytes;
}

inline bool holds(const std::byte* memory, ByteView expected) {
    return expected.empty() || std::memcmp(memory, expected.data(), expected.size()) == 0;
}

inline void fill(std::byte* memory, ByteView bytes) {
    std::copy(bytes.begin(), bytes.end(), memory);
}

inline bool readable(int descriptor) {
    pollfd request{.fd = descriptor, .events = POLLIN, .revents = 0};
    return ::poll(&request, 1, 0) > 0;
}

/// Calls `step`, which says whether it did anything, until `condition` holds. Throws on a hang.
inline void repeat_until(const char* what, const std::function<bool()>& condition,
                         const std::function<bool()>& step) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    for (unsigned idle = 0; !condition();) {
        idle = step() ? 0 : idle + 1;
        if (idle > 16) sched_yield();
        if (std::chrono::steady_clock::now() > deadline) {
            throw std::runtime_error(concat("gave up waiting for ", what));
        }
    }
}

struct Message {
    std::uint64_t source;
    std::uint8_t tag;
    Bytes payload;
};

/// Whether this thread is inside a progress() call, the only place for callbacks.
inline thread_local const void* polling = nullptr;

class Done final : public Completion {
public:
    void complete(const Failure& result) noexcept override {
        EXPECT_NE(polling, nullptr) << "a completion ran outside progress()";
        EXPECT_FALSE(finished) << "an operation completed twice";
        finish(result);
    }

    void complete_locally() noexcept override {
        EXPECT_NE(polling, nullptr) << "a local completion ran outside progress()";
        EXPECT_FALSE(finished || finished_locally) << "a local completion came late, or twice";
        finished_locally = true;
        if (then_locally) then_locally();
    }

    void finish(const Failure& result = {}) {
        EXPECT_TRUE(may_fail || !result) << result.text << " (" << result.code << ")";
        finished = true;
        failure = result;
        if (then) then();
    }

    bool may_fail = false;
    bool finished = false;
    bool finished_locally = false;
    Failure failure;
    std::function<void()> then;
    std::function<void()> then_locally;
};

/// Makes a name that GoogleTest accepts.
inline std::string identifier(std::string text) {
    for (char& letter : text) {
        if (std::isalnum(static_cast<unsigned char>(letter)) == 0) letter = '_';
    }
    return text;
}

/// What must hold after every case.
inline void expect_nothing_left_behind() {
    for (const ObjectClass* type :
         {&Context::object_class(), &Endpoint::object_class(), &Fragment::object_class(),
          &Region::object_class(), &RemoteKey::object_class()}) {
        EXPECT_EQ(type->live.load(), 0) << "leaked: " << type->name;
    }
    EXPECT_EQ(seized_signals(), "") << "the application has lost these signals' handlers";
}

}  // namespace farside::btl::test
