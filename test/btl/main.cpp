#include <gtest/gtest.h>

#include <cstdio>

#include "test/btl/transport.hpp"

int main(int argc, char** argv) {
    using namespace farside::btl::test;
    seized_signals();

    // GoogleTest instantiates the suites as it starts, so the transports come first.
    for (const char* argument : std::span(argv, argc).subspan(1)) {
        if (argument[0] == '-') continue;
        try {
            transports().push_back(std::make_unique<Transport>(argument));
        } catch (const std::exception& error) {
            (void)std::fprintf(stderr, "btl-contract: %s: %s\n", argument, error.what());
            return 1;
        }
    }
    if (transports().empty()) {
        (void)std::fputs(usage, stderr);
        return 2;
    }

    testing::InitGoogleTest(&argc, argv);
    const int result = RUN_ALL_TESTS();

    transports().clear();
    const std::string leaked = farside::live_objects();
    if (!leaked.empty()) (void)std::fprintf(stderr, "btl-contract: leaked %s\n", leaked.c_str());
    return leaked.empty() ? result : 1;
}
