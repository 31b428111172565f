#pragma once

#include <cstdint>
#include <vector>

#include "opal/bytes.hpp"

namespace farside::insight {

/// A hash of the resident pages of some windows' memory. It never faults, and makes no page
/// resident.
class MemoryHash {
public:
    /// Returns false if the memory can't be read, or if that would take too long.
    [[nodiscard]] bool add(ByteView memory);
    [[nodiscard]] std::uint64_t value() const noexcept { return hash_; }

private:
    bool add_resident(const std::byte* start, std::size_t size);

    std::uint64_t hash_ = 0;
    std::uint64_t bytes_left_ = std::uint64_t{128} << 20U;
    std::uint64_t addresses_left_ = std::uint64_t{16} << 30U;
    std::vector<std::uint64_t> copy_;
};

}  // namespace farside::insight
