#include "insight/check/buffer.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string_view>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_DISABLE_ERROR_REPORTING
#define VALGRIND_ENABLE_ERROR_REPORTING
#define VALGRIND_MAKE_MEM_DEFINED(start, size) 0
#define VALGRIND_MAKE_MEM_NOACCESS(start, size) 0
#endif

namespace farside::insight {
namespace {

using Marker = void(const void*, std::size_t);

std::string_view bytes_in(const ByteRange& block) noexcept {
    return {reinterpret_cast<const char*>(block.low),
            static_cast<std::size_t>(block.high - block.low)};
}

/// Null unless the program has AddressSanitizer.
Marker* sanitizers(const char* name) noexcept {
    return reinterpret_cast<Marker*>(dlsym(RTLD_DEFAULT, name));
}

/// `pages` are known to be mapped, and become those of the block if it lies elsewhere.
bool is_mapped(const ByteRange& block, ByteRange& pages) noexcept {
    if (block.low >= pages.low && block.high <= pages.high) return true;
    const std::int64_t page = getpagesize();
    pages = {block.low / page * page, (block.high + page - 1) / page * page};
    return msync(reinterpret_cast<void*>(pages.low), bytes_in(pages).size(), MS_ASYNC) == 0;
}

}  // namespace

std::optional<std::uint64_t> fingerprint(std::span<const ByteRange> blocks) {
    std::uint64_t sum = 0;
    ByteRange pages{0, 0};
    bool mapped = true;
    VALGRIND_DISABLE_ERROR_REPORTING;  // a program may send bytes that it never set
    for (const ByteRange& block : blocks) {
        mapped = mapped && is_mapped(block, pages);
        if (mapped) sum = sum * 31 + std::hash<std::string_view>()(bytes_in(block));
    }
    VALGRIND_ENABLE_ERROR_REPORTING;
    static_cast<void>(VALGRIND_MAKE_MEM_DEFINED(&sum, sizeof sum));
    return mapped ? std::optional(sum) : std::nullopt;
}

void forbid(std::span<const ByteRange> blocks) noexcept {
    static Marker* const poison = sanitizers("__asan_poison_memory_region");
    for (const ByteRange& block : blocks) {
        const std::string_view bytes = bytes_in(block);
        if (poison) poison(bytes.data(), bytes.size());
        static_cast<void>(VALGRIND_MAKE_MEM_NOACCESS(bytes.data(), bytes.size()));
    }
}

void permit(std::span<const ByteRange> blocks) noexcept {
    static Marker* const unpoison = sanitizers("__asan_unpoison_memory_region");
    for (const ByteRange& block : blocks) {
        const std::string_view bytes = bytes_in(block);
        if (unpoison) unpoison(bytes.data(), bytes.size());
        static_cast<void>(VALGRIND_MAKE_MEM_DEFINED(bytes.data(), bytes.size()));
    }
}

}  // namespace farside::insight
