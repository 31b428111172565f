#pragma once

// A port's addresses and keys have one form: a number, then a part for each rail.

#include <cstdint>
#include <optional>
#include <vector>

#include "opal/bytes.hpp"

namespace farside::btl {

/// What a rail is good for, as a port's address tells its peers.
enum Role : std::uint8_t {
    carries_messages = 1U,
    carries_data = 2U,
    serves_atomics = 4U,  ///< at most one rail of a port: adapters' atomics don't mix
};

struct Bundle {
    struct Part {
        std::uint8_t roles = 0;
        ByteView bytes;
    };

    std::uint64_t number = 0;  ///< of an address, the port's name; of a key, the memory's size
    std::vector<Part> parts;
};

Bytes encode(const Bundle& bundle);
/// Nothing unless `bytes` is one whole bundle. The parts point into `bytes`.
std::optional<Bundle> decode_bundle(ByteView bytes);

}  // namespace farside::btl
