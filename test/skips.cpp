// Linked into every GoogleTest program: says which cases this machine could not run, in words that
// ./run-tests gathers. A case that doesn't apply to a transport is no such loss.

#include <gtest/gtest.h>

#include <cstdio>
#include <string_view>

namespace {

class SkipReporter final : public testing::EmptyTestEventListener {
    void OnTestEnd(const testing::TestInfo& test) override {
        for (int index = 0; index < test.result()->total_part_count(); ++index) {
            const testing::TestPartResult& part = test.result()->GetTestPartResult(index);
            if (!part.skipped() || std::string_view(part.message()).starts_with("applies only if"))
                continue;
            std::printf("NOT RUN: %s.%s: %s\n", test.test_suite_name(), test.name(),
                        part.message());
        }
    }
};

const bool installed = [] {
    testing::UnitTest::GetInstance()->listeners().Append(new SkipReporter);
    return true;
}();

}  // namespace
