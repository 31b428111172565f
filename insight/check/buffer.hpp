#pragma once

// The program's own buffers, while an operation has them.

#include "insight/check/access_map.hpp"

namespace farside::insight {

/// Changes with the bytes. Nothing if they are no longer mapped.
std::optional<std::uint64_t> fingerprint(std::span<const ByteRange> blocks);

// Under AddressSanitizer or Valgrind, any access between these two is reported on its line.
void forbid(std::span<const ByteRange> blocks) noexcept;
void permit(std::span<const ByteRange> blocks) noexcept;

}  // namespace farside::insight
