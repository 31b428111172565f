#include "btl_sm/memory/arena.hpp"

#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "btl_sm/parameters.hpp"
#include "opal/bytes.hpp"
#include "opal/error.hpp"

namespace farside::btl::sm {
namespace {

/// Every neighbour maps it, so it is small.
constexpr std::size_t first_segment_size = 2U << 20U;
constexpr std::size_t max_doublings = 19;
constexpr std::size_t max_block = std::size_t{1} << 56U;
/// Small blocks get their pages this many bytes at a time.
constexpr std::size_t batch = 128U << 10U;
/// The node's other processes need room too: each keeps at most this fraction of it idle.
constexpr std::size_t share_of_room = 16;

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

}  // namespace

Arena& Arena::instance() {
    static auto* const arena = new Arena;
    return *arena;
}

Arena::Arena()
    : server_([this] {
          std::vector<int> descriptors;
          for (const Segment& segment : segments()) {
              if (segment.descriptor() >= 0) descriptors.push_back(segment.descriptor());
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
    if (size > max_block) {
        fail_for_room(size, parameters::backing_directory.get(), "no machine has that much");
    }
    const std::lock_guard guard(allocation_mutex_);
    return cut_block(common_, size);
}

std::byte* Arena::allocate_zeroed(std::size_t size) {
    if (size <= batch) return SharedMemory::allocate_zeroed(size);
    std::byte* block = allocate(size);
    clear({block, size});
    return block;
}

std::byte* Arena::allocate_if_plentiful(std::size_t size) try {
    const std::lock_guard guard(allocation_mutex_);
    if (heap_.idle.largest().size() < size) {
        const Room room = room_in(parameters::backing_directory.get());
        if (size > room.free || room.free - size < room.total / 2) return nullptr;
    }
    return cut_block(heap_, size);
} catch (const Error&) {
    return nullptr;
}

std::byte* Arena::cut_block(Pool& pool, std::size_t size) {
    size = round_up(std::max<std::size_t>(size, 1), cache_line);
    if (pool.idle.largest().size() < size) replenish(pool, size);
    const Extent block = pool.idle.take(size);
    try {
        blocks_.emplace(block.data(), std::pair(&pool, size));
    } catch (const std::bad_alloc&) {
        pool.idle.add(block);
        throw;
    }
    return block.data();
}

void Arena::free(std::byte* block) noexcept {
    const std::lock_guard guard(allocation_mutex_);
    const auto entry = blocks_.extract(block);
    if (!entry) return;  // null, or inherited through fork
    const auto [pool, size] = entry.mapped();
    try {
        pool->idle.add({block, size});
        if (common_.idle.total() + heap_.idle.total() <= max_idle_) return;
        for (Pool* each : {&common_, &heap_}) trim(*each, max_idle_ / 4);
    } catch (const std::bad_alloc&) {
        return;  // with no heap left to record it in, the space stays out of use
    }
}

/// Turns a hole into idle space that holds `size`.
void Arena::replenish(Pool& pool, std::size_t size) {
    const std::string directory = parameters::backing_directory.get();
    std::size_t wanted = round_up(size, page_size());
    std::size_t room = room_in(directory).free;
    if (room < wanted + page_size()) {
        release_idle_pages();
        room = room_in(directory).free;
    }
    if (room < wanted) fail_for_room(size, directory, concat("there are only ", room));
    max_idle_ = std::min(parameters::max_cached.get(), (room - wanted) / share_of_room);
    if (max_idle_ >= batch) wanted = std::max(wanted, batch);

    // Idle pages may be all that splits the holes.
    if (pool.holes.largest().size() < wanted) trim(pool, 0);
    if (pool.holes.largest().size() < wanted) add_segment(pool, directory, wanted);
    const Extent pages = pool.holes.take(wanted);
    if (const int error = find(pages.data(), wanted)->back(pages)) {
        pool.holes.add(pages);
        fail_for_room(size, directory, errno_text(error));
    }
    pool.idle.add(pages);
}

void Arena::add_segment(Pool& pool, const std::string& directory, std::size_t size) {
    const std::size_t index = segments().size();
    if (index == max_segments) {
        fail(Status::no_memory, "cannot get ", size, " more bytes of shared memory: all ", index,
             " segments are in use.\nRaise the limits on address space and file size (ulimit -v,",
             " ulimit -f), which keep segments small.");
    }
    if (id_ == 0) id_ = arena_id(random_word()) | max_segments;

    // Under a limit on address space or on file size, settle for less.
    const std::size_t least = size + page_size();
    std::size_t attempt = std::max(least, first_segment_size << std::min(index, max_doublings));
    for (;; attempt = std::max(least, round_up(attempt / 2, page_size()))) {
        try {
            segments_[index] = Segment(directory, id_ + index, attempt);
            break;
        } catch (const Error&) {
            if (attempt == least) throw;
        }
    }
    segment_count_.store(index + 1, std::memory_order_release);
    pool.segments |= std::uint64_t{1} << index;
    // The first page is never free, so ranges of different segments never merge.
    pool.holes.add(segments_[index].memory().subspan(page_size()));
    server_.start(id_);
}

/// Gives idle pages back to the system, until about `keep` bytes are left.
void Arena::trim(Pool& pool, std::size_t keep) {
    while (pool.idle.total() > keep) {
        Extent pages = whole_pages(pool.idle.largest());
        if (pages.empty()) return;
        pages = pages.last(std::min(pages.size(), round_up(pool.idle.total() - keep, page_size())));
        pool.idle.remove(pages);
        find(pages.data(), pages.size())->punch(pages);
        pool.holes.add(pages);
    }
}

void Arena::release_idle_pages() noexcept try {
    for (Pool* pool : {&common_, &heap_}) trim(*pool, 0);
} catch (const std::bad_alloc&) {
    return;  // the rest stays in use
}

/// The parent goes on allocating from the inherited segments, so the child must not.
void Arena::restart_in_child() noexcept {
    server_.disown();
    for (std::size_t index = 0; index < segments().size(); ++index) {
        if ((heap_.segments >> index & 1U) != 0) segments_[index].make_private();
        segments_[index].close();
    }
    blocks_.clear();
    common_ = {};
    heap_ = {};
    id_ = 0;
}

std::span<const Segment> Arena::segments() const noexcept {
    return {segments_.data(), segment_count_.load(std::memory_order_acquire)};
}

const Segment* Arena::find(const void* start, std::size_t size) const noexcept {
    for (const Segment& segment : segments()) {
        if (segment.holds(start, size)) return &segment;
    }
    return nullptr;
}

std::optional<SharedAddress> Arena::locate(const void* start, std::size_t size) const {
    const Segment* segment = find(start, size);
    if (!segment) return std::nullopt;
    return segment->address_of(start);
}

SharedAddress Arena::address_of(const void* byte) const noexcept {
    return locate(byte, 1).value_or(SharedAddress{});
}

bool Arena::owns(const SharedAddress& address) const noexcept {
    return address && arena_id(address.segment) == id_.load(std::memory_order_relaxed);
}

Extent Arena::view(const SharedAddress& address, std::size_t size, Tenure tenure) {
    const Extent memory = segment_memory(address, tenure);
    if (address.offset > memory.size() || size > memory.size() - address.offset) {
        fail(Status::out_of_range, size, " bytes at offset ", address.offset,
             " lie outside a shared segment of ", memory.size(), " bytes");
    }
    return memory.subspan(address.offset);
}

Extent Arena::segment_memory(const SharedAddress& address, Tenure tenure) {
    if (!address) fail(Status::bad_argument, "cannot map a null shared address");
    const std::size_t index = segment_index(address.segment);
    if (index < segments().size() && segments_[index].id() == address.segment) {
        return segments_[index].memory();
    }
    const std::lock_guard guard(mapping_mutex_);
    return mappings_.map(address, tenure);
}

void Arena::give_back(std::uint64_t segment) noexcept {
    const std::lock_guard guard(mapping_mutex_);
    mappings_.give_back(segment);
}

void Arena::check_alignment(const SharedAddress& address, std::size_t alignment) {
    if (address.offset % alignment != 0) {
        fail(Status::bad_argument, "shared offset ", address.offset, " is not a multiple of ",
             alignment);
    }
}

}  // namespace farside::btl::sm
