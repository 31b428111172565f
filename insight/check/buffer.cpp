#include "insight/check/buffer.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>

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

/// The copy of as many of the first blocks as are evenly spaced and fit in `room`, or else of a
/// part of the first, of which `taken` bytes are gone.
accelerator::Copy next_copy(std::span<const ByteRange> blocks, std::size_t taken,
                            std::span<std::byte> room) noexcept {
    const std::string_view rest = bytes_in(blocks.front()).substr(taken);
    accelerator::Copy copy{room.data(), reinterpret_cast<const std::byte*>(rest.data()),
                           std::min(rest.size(), room.size())};
    if (taken != 0 || copy.length == 0 || blocks.size() == 1) return copy;
    copy.to_stride = static_cast<std::int64_t>(copy.length);
    copy.from_stride = blocks[1].low - blocks[0].low;
    while (copy.count < std::min(blocks.size(), room.size() / copy.length) &&
           bytes_in(blocks[copy.count]).size() == copy.length &&
           blocks[copy.count].low - blocks[copy.count - 1].low == copy.from_stride)
        ++copy.count;
    return copy;
}

/// As fingerprint(), by way of a queue's pinned buffer.
std::uint64_t fingerprint_on(accelerator::Device& device, std::span<const ByteRange> blocks) {
    const accelerator::QueueLease queue = device.lease_queue();
    const std::span<std::byte> pinned(queue->buffer(0), accelerator::Queue::slot_size);
    std::uint64_t sum = 0;
    for (std::size_t taken = 0; !blocks.empty();) {
        std::size_t used = 0;
        while (!blocks.empty() && used != pinned.size()) {
            const accelerator::Copy copy = next_copy(blocks, taken, pinned.subspan(used));
            queue->copy(copy);
            used += copy.length * copy.count;
            taken += copy.length;
            if (taken != bytes_in(blocks.front()).size()) continue;
            blocks = blocks.subspan(copy.count);
            taken = 0;
        }
        queue->mark(0);
        queue->wait(0);
        sum = sum * 31 +
              std::hash<std::string_view>()({reinterpret_cast<char*>(pinned.data()), used});
    }
    return sum;
}

}  // namespace

std::optional<std::uint64_t> fingerprint(std::span<const ByteRange> blocks) {
    if (accelerator::has_any_driver()) {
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
