// How an arena allocates.

#include "btl_sm/memory/arena.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "btl_sm/parameters.hpp"
#include "opal/bytes.hpp"
#include "opal/error.hpp"

namespace farside::btl::sm {
namespace {

/// Every neighbour maps it, so it is small.
constexpr std::size_t first_segment_size = 2U << 20U;
constexpr std::size_t max_doublings = 19;
constexpr std::size_t largest_small_block = 64U << 10U;
/// Small blocks get their pages this many bytes at a time.
constexpr std::size_t batch = 128U << 10U;
/// The node's other processes need room too: each keeps at most this fraction of it cached.
constexpr std::size_t share_of_room = 16;

// An Extent's start is a segment's index, and then an offset in that segment.
constexpr unsigned offset_bits = 57;
constexpr std::size_t max_block = std::size_t{1} << (offset_bits - 1);
constexpr std::size_t index_of(Extent extent) { return extent.start >> offset_bits; }
constexpr std::uint64_t offset_of(Extent extent) { return extent.start % (2 * max_block); }

[[noreturn]] void fail_for_room(std::size_t size, const std::string& directory,
                                const std::string& cause) {
    if (directory.empty()) {
        fail(Status::no_memory, "cannot get ", size, " bytes of shared memory: ", cause,
             ".\nAsk for less.");
    }
    fail(Status::no_memory, "cannot get ", size, " bytes of shared memory in ", directory, ": ",
         cause, ".\nFree or enlarge it (for Docker, --shm-size), or leave ",
         "btl_sm_backing_directory unset.");
}

std::size_t in_whole_pages(std::size_t size) {
    if (size > max_block) fail_for_room(size, backing_directory(), "no machine has that much");
    return round_up(size, page_size());
}

/// Where the range starts in `memory`, if it lies there.
std::optional<std::size_t> offset_in(Memory memory, const void* start, std::size_t size) noexcept {
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(start) - reinterpret_cast<std::uintptr_t>(memory.data());
    return offset < memory.size() && size <= memory.size() - offset ? std::optional(offset)
                                                                    : std::nullopt;
}

}  // namespace

Arena& Arena::instance() {
    static auto* const arena = new Arena;
    return *arena;
}

Arena::Arena()
    : server_([this] {
          std::vector<int> descriptors;
          for (const Segment& segment : std::span(segments_).first(segment_count())) {
              if (segment.file()) descriptors.push_back(segment.file().get());
          }
          return descriptors;
      }) {
    static constexpr auto lock = [] {
        instance().allocation_mutex_.lock();
        instance().mapping_mutex_.lock();
    };
    static constexpr auto unlock = [] {
        instance().mapping_mutex_.unlock();
        instance().allocation_mutex_.unlock();
    };
    const auto restart = [] {
        instance().restart_in_child();
        unlock();
    };
    // Neighbours' mappings outlive this process, and would keep its pages.
    const auto leave = [] {
        const std::lock_guard guard(instance().allocation_mutex_);
        instance().server_.stop();
        instance().release_idle_pages();
    };
    if (pthread_atfork(lock, unlock, restart) != 0 || std::atexit(leave) != 0) {
        throw std::bad_alloc();
    }
}

std::byte* Arena::allocate(std::size_t size) {
    const std::lock_guard guard(allocation_mutex_);
    return size <= largest_small_block ? cut_small(common_, size) : cut_large(size, false);
}

std::byte* Arena::allocate_pooled(std::size_t size) {
    const std::lock_guard guard(allocation_mutex_);
    return cut_small(common_, size);
}

std::byte* Arena::allocate_zeroed(std::size_t size, bool own_pages) {
    if (size <= largest_small_block && !own_pages)
        return static_cast<std::byte*>(std::memset(allocate_pooled(size), 0, size));
    const std::lock_guard guard(allocation_mutex_);
    return cut_large(size, false);
}

std::byte* Arena::allocate_if_plentiful(std::size_t size) try {
    const std::lock_guard guard(allocation_mutex_);
    const bool is_small = size <= largest_small_block;
    if (is_small && heap_.idle.largest() >= size) return cut_small(heap_, size);
    const auto cached = std::ranges::find(
        cached_, in_whole_pages(size), [](const LargeBlock& block) { return block.extent.size; });
    if (cached != cached_.end()) {
        const Memory memory =
            large_blocks_.emplace(cached->memory.data(), *cached).first->second.memory;
        cached_bytes_ -= memory.size();
        cached_.erase(cached);
        return memory.data();
    }
    const FreeSpace room = room_in(backing_directory());
    if (size > room.free || room.free - size < room.total / 2) return nullptr;
    return is_small ? cut_small(heap_, size) : cut_large(size, true);
} catch (const Error&) {
    return nullptr;
}

std::byte* Arena::cut_small(Pool& pool, std::size_t size) {
    size = round_up(std::max<std::size_t>(size, 1), cache_line);
    if (pool.idle.largest() < size) pool.idle.add(take_pages(pool, in_whole_pages(size)));
    const Extent extent = pool.idle.take(size);
    std::byte* block = &memories_[index_of(extent)][offset_of(extent)];
    try {
        small_blocks_.emplace(block, std::pair(&pool, extent));
    } catch (const std::bad_alloc&) {
        pool.idle.add(extent);
        throw;
    }
    return block;
}

/// Its pages are new, and so zero.
std::byte* Arena::cut_large(std::size_t size, bool for_heap) {
    LargeBlock block{{}, take_pages(large_, in_whole_pages(size)), for_heap};
    try {
        block.memory = map_pages(segments_[index_of(block.extent)].file(), offset_of(block.extent),
                                 block.extent.size);
        large_blocks_.emplace(block.memory.data(), block);
    } catch (...) {
        release(block);
        throw;
    }
    return block.memory.data();
}

void Arena::free(std::byte* block) noexcept try {
    const std::lock_guard guard(allocation_mutex_);
    if (const auto small = small_blocks_.extract(block)) {
        const auto [pool, extent] = small.mapped();
        return pool->idle.add(extent);
    }
    const auto large = large_blocks_.extract(block);
    if (!large) return;  // null, or inherited through fork
    if (!large.mapped().for_heap || large.mapped().extent.size > max_cached_)
        return release(large.mapped());
    cached_.push_back(large.mapped());
    cached_bytes_ += large.mapped().extent.size;
    trim_cache(max_cached_);
} catch (const std::bad_alloc&) {
    return;  // with no heap left to record it in, the space stays out of use
}

void Arena::release(const LargeBlock& block) noexcept try {
    if (!block.memory.empty()) munmap(block.memory.data(), block.memory.size());
    const Extent extent = block.extent;
    if (segments_[index_of(extent)].punch(offset_of(extent), extent.size)) large_.holes.add(extent);
} catch (const std::bad_alloc&) {
    return;  // likewise
}

void Arena::trim_cache(std::size_t keep) noexcept {
    for (; cached_bytes_ > keep; cached_.pop_front()) {
        cached_bytes_ -= cached_.front().extent.size;
        release(cached_.front());
    }
}

/// Gives at least `size` bytes of a hole their storage.
Extent Arena::take_pages(Pool& pool, std::size_t size) {
    const std::string directory = backing_directory();
    std::size_t room = room_in(directory).free;
    if (room < size + page_size()) {
        release_idle_pages();
        room = room_in(directory).free;
    }
    if (room < size) fail_for_room(size, directory, concat("there are only ", room));
    const std::size_t spare = (room - size) / share_of_room;
    max_cached_ = std::min(parameters::max_cached.get(), spare);
    if (pool.is_mapped && spare >= batch) size = std::max(size, batch);

    if (pool.holes.largest() < size) add_segment(pool, directory, size);
    const Extent pages = pool.holes.take(size);
    if (const int error = segments_[index_of(pages)].back(offset_of(pages), size)) {
        pool.holes.add(pages);
        fail_for_room(size, directory, errno_text(error));
    }
    return pages;
}

void Arena::add_segment(Pool& pool, const std::string& directory, std::size_t size) {
    const std::size_t index = segment_count();
    if (index == max_segments) {
        fail(Status::no_memory, "cannot get ", size, " more bytes of shared memory: all ", index,
             " segments are in use.\nRaise the limits on address space and file size (ulimit -v,",
             " ulimit -f), which keep segments small.");
    }
    if (id_ == 0) id_ = arena_id(random_word()) | max_segments;

    // Under a limit on address space or on file size, settle for less.
    const std::size_t least = size + page_size();
    const std::size_t doublings =
        std::min<std::size_t>(std::popcount(pool.segments), max_doublings);
    std::size_t attempt =
        std::max(pool.is_mapped ? least : 2 * size, first_segment_size << doublings);
    for (;; attempt = std::max(least, round_up(attempt / 2, page_size()))) {
        try {
            segments_[index] = Segment(directory, id_ + index, attempt);
            if (pool.is_mapped) memories_[index] = map_pages(segments_[index].file(), 0, attempt);
            break;
        } catch (const Error&) {
            if (attempt == least) throw;
        }
    }
    segment_count_.store(index + 1, std::memory_order_release);
    pool.segments |= std::uint64_t{1} << index;
    pool.holes.add({index << offset_bits | page_size(), attempt - page_size()});
    server_.start(id_);
}

/// The program may have registered these addresses, so they are never used again.
void Arena::release_idle_pages() noexcept {
    trim_cache(0);
    for (Pool* pool : {&common_, &heap_}) {
        while (pool->idle.largest() != 0) {
            const Extent idle = pool->idle.take(pool->idle.largest());
            (void)segments_[index_of(idle)].punch(offset_of(idle), idle.size);
        }
    }
}

void Arena::discard(Memory part) const noexcept {
    // A file system might have no room for the page that a late peer touches.
    const SharedAddress address = address_of(part.data());
    const Segment& segment = segments_[segment_index(address.segment)];
    if (segment.is_anonymous()) (void)segment.punch(address.offset, part.size());
}

/// The parent goes on allocating from the inherited segments, so the child must not.
void Arena::restart_in_child() noexcept {
    server_.disown();
    for (const auto& [start, block] : large_blocks_) {
        if (block.for_heap)
            segments_[index_of(block.extent)].make_private(block.memory, offset_of(block.extent));
    }
    for (std::size_t index = 0; index < segment_count(); ++index) {
        if ((heap_.segments >> index & 1U) != 0) segments_[index].make_private(memories_[index], 0);
        segments_[index].close();
    }
    small_blocks_.clear();
    large_blocks_.clear();
    cached_.clear();
    cached_bytes_ = 0;
    for (Pool* pool : {&common_, &heap_, &large_}) *pool = {pool->is_mapped};
    id_ = 0;
}

std::size_t Arena::segment_count() const noexcept {
    return segment_count_.load(std::memory_order_acquire);
}

std::optional<SharedAddress> Arena::locate(const void* start, std::size_t size) const {
    if (const auto pooled = locate_pooled(start, size)) return pooled;
    const std::lock_guard guard(allocation_mutex_);
    const auto next = large_blocks_.upper_bound(static_cast<const std::byte*>(start));
    if (next == large_blocks_.begin()) return std::nullopt;
    const LargeBlock& block = std::prev(next)->second;
    const std::optional<std::size_t> offset = offset_in(block.memory, start, size);
    if (!offset) return std::nullopt;
    return segments_[index_of(block.extent)].address(offset_of(block.extent) + *offset);
}

std::optional<SharedAddress> Arena::locate_pooled(const void* start,
                                                  std::size_t size) const noexcept {
    for (std::size_t index = 0; index < segment_count(); ++index) {
        if (const auto offset = offset_in(memories_[index], start, size))
            return segments_[index].address(*offset);
    }
    return std::nullopt;
}

}  // namespace farside::btl::sm
