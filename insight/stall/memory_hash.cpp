#include "insight/stall/memory_hash.hpp"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "mca/lines/hash.hpp"

namespace farside::insight {

bool MemoryHash::add(ByteView memory) {
    if (memory.size() > addresses_left_) return false;
    addresses_left_ -= memory.size();
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    std::array<unsigned char, 64> residence{};
    while (!memory.empty()) {
        const std::size_t skew = reinterpret_cast<std::uintptr_t>(memory.data()) % page;
        const std::size_t size = std::min(memory.size(), residence.size() * page - skew);
        const std::byte* const first_page = memory.data() - skew;
        if (mincore(const_cast<std::byte*>(first_page), skew + size, residence.data()) != 0)
            return false;
        for (std::size_t index = 0; index * page < skew + size; ++index) {
            const std::size_t low = std::max(index * page, skew);
            const std::size_t high = std::min((index + 1) * page, skew + size);
            if ((residence[index] & 1U) != 0 && !add_resident(first_page + low, high - low))
                return false;
        }
        memory = memory.subspan(size);
    }
    return true;
}

bool MemoryHash::add_resident(const std::byte* start, std::size_t size) {
    if (size > bytes_left_) return false;
    bytes_left_ -= size;
    copy_.assign((size + sizeof hash_ - 1) / sizeof hash_, 0);
    const iovec to{copy_.data(), size};
    const iovec from{const_cast<std::byte*>(start), size};
    if (std::cmp_not_equal(process_vm_readv(getpid(), &to, 1, &from, 1, 0), size)) return false;
    for (const std::uint64_t word : copy_) hash_ = lines::mix(hash_, word);
    return true;
}

}  // namespace farside::insight
