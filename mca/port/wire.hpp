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

struct RailList {
    struct Part {
        std::uint8_t roles = 0;
        ByteView bytes;
    };

    std::uint64_t number = 0;  ///< of an address, the port's name; of a key, the memory's size
    std::vector<Part> parts;
    std::uint32_t local_rank = 0;  ///< of an address: the port's Query::local_rank
};

Bytes encode(const RailList& list);
/// Nothing unless `bytes` is one whole list. The parts point into `bytes`.
std::optional<RailList> decode_rail_list(ByteView bytes);

}  // namespace farside::btl
