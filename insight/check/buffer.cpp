#include "insight/check/buffer.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string_view>
#include <utility>

#include "mca/accelerator/drivers.hpp"
#include "opal/error.hpp"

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

/// As fingerprint(), by way of a queue's pinned buffer.
std::uint64_t fingerprint_on(accelerator::Device& device, std::span<const ByteRange> blocks) {
    const accelerator::QueueLease queue = device.lease_queue();
    std::uint64_t sum = 0;
    std::size_t used = 0;
    const auto add_buffer = [&] {
        queue->mark(0);
        queue->wait(0);
        sum = sum * 31 + std::hash<std::string_view>()(
                             {reinterpret_cast<char*>(queue->buffer(0)), std::exchange(used, 0)});
    };
    for (const ByteRange& block : blocks) {
        for (std::string_view rest = bytes_in(block); !rest.empty();) {
            const std::size_t size = std::min(rest.size(), accelerator::Queue::slot_size - used);
            queue->copy(
                {queue->buffer(0) + used, reinterpret_cast<const std::byte*>(rest.data()), size});
            rest.remove_prefix(size);
            used += size;
            if (used == accelerator::Queue::slot_size) add_buffer();
        }
    }
    add_buffer();
    return sum;
}

}  // namespace

std::optional<std::uint64_t> fingerprint(std::span<const ByteRange> blocks) {
    if (!accelerator::look_for_drivers().is_quiet()) {
        try {
            for (const ByteRange& block : blocks) {
                const char* start = bytes_in(block).data();
                if (accelerator::Device* device = accelerator::locate(start, 1, "a buffer").device)
                    return fingerprint_on(*device, blocks);
            }
        } catch (const Error&) {
            return std::nullopt;
        }
        // A driver keeps the addresses of freed memory mapped, but unreadable.
        if (!blocks.empty() && !accelerator::is_readable(bytes_in(blocks.front()).data()))
            return std::nullopt;
    }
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
