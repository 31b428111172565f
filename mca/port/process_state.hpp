#pragma once

// What /proc says about this process.

#include <cstdint>
#include <vector>

namespace farside::btl {

struct AddressRange {
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;

    [[nodiscard]] std::size_t size() const noexcept { return end - start; }
    [[nodiscard]] bool overlaps(const AddressRange& other) const noexcept {
        return start < other.end && other.start < end;
    }
};

/// The writable mappings that no file backs and no other process shares, in order of address.
/// Only this process can replace their pages.
std::vector<AddressRange> private_anonymous_mappings();

/// Whether a descriptor other than `ours` is a userfaultfd, or that can't be told.
bool has_other_userfaultfd(int ours);

}  // namespace farside::btl
