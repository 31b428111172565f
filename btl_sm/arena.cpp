#include "btl_sm/arena.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "btl_sm/parameters.hpp"
#include "opal/bytes.hpp"
#include "opal/error.hpp"

namespace farside::btl::sm {
namespace {

constexpr std::size_t first_segment_size = 64U << 20U;
constexpr std::size_t max_doublings = 14;
constexpr std::size_t max_block = std::size_t{1} << 56U;
/// Small blocks get their pages this many bytes at a time.
constexpr std::size_t batch = 128U << 10U;
/// The node's other processes need room too: each keeps at most this fraction of it idle.
constexpr std::size_t share_of_room = 16;

[[noreturn]] void fail_for_room(std::size_t size, const std::string& directory,
                                const std::string& cause) {
    fail(Status::no_memory, "cannot get ", size, " bytes of shared memory in ", directory, ": ",
         cause, ".\nFree or enlarge it (for Docker, --shm-size), or name another folder with ",
         "\"--mca btl_sm_backing_directory FOLDER\".");
}

Extent whole_pages(Extent extent) {
    const auto start = reinterpret_cast<std::uintptr_t>(extent.data());
    const std::size_t skip = round_up(start, page_size()) - start;
    if (skip >= extent.size()) return {};
    return extent.subspan(skip, (extent.size() - skip) / page_size() * page_size());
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
    const auto stop_server = [] {
        const std::lock_guard guard(instance().allocation_mutex_);
        instance().server_.stop();
    };
    if (pthread_atfork(lock, unlock, restart) != 0 || std::atexit(stop_server) != 0) {
        throw std::bad_alloc();
    }
}

std::byte* Arena::allocate(std::size_t size) {
    if (size > max_block) {
        fail_for_room(size, parameters::backing_directory.get(), "no machine has that much");
    }
    const std::lock_guard guard(allocation_mutex_);
    return cut_block(size);
}

std::byte* Arena::allocate_if_plentiful(std::size_t size) try {
    const std::lock_guard guard(allocation_mutex_);
    if (backed_.largest().size() < size) {
        const Room room = room_in(parameters::backing_directory.get());
        if (size > room.free || room.free - size < room.total / 2) return nullptr;
    }
    return cut_block(size);
} catch (const Error&) {
    return nullptr;
}

std::byte* Arena::cut_block(std::size_t size) {
    size = round_up(std::max<std::size_t>(size, 1), cache_line);
    if (backed_.largest().size() < size) replenish(size);
    const Extent block = backed_.take(size);
    try {
        blocks_.emplace(block.data(), size);
    } catch (const std::bad_alloc&) {
        backed_.add(block);
        throw;
    }
    return block.data();
}

void Arena::free(std::byte* block) noexcept {
    const std::lock_guard guard(allocation_mutex_);
    const auto entry = blocks_.extract(block);
    if (!entry) return;  // null, or inherited through fork
    try {
        backed_.add({block, entry.mapped()});
        if (backed_.total() > max_backed_) trim(max_backed_ / 2);
    } catch (const std::bad_alloc&) {
        return;  // with no heap left to record it in, the space stays out of use
    }
}

/// Turns a hole into backed space that holds `size`.
void Arena::replenish(std::size_t size) {
    const std::string directory = parameters::backing_directory.get();
    std::size_t wanted = round_up(size, page_size());
    std::size_t room = room_in(directory).free;
    if (room < wanted + page_size()) {
        trim(0);
        room = room_in(directory).free;
    }
    if (room < wanted) fail_for_room(size, directory, concat("only ", room, " are free"));
    max_backed_ = std::min(parameters::max_cached.get(), (room - wanted) / share_of_room);
    if (max_backed_ >= batch) wanted = std::max(wanted, batch);

    if (holes_.largest().size() < wanted) trim(0);  // idle pages may be all that splits the holes
    if (holes_.largest().size() < wanted) add_segment(directory, wanted);
    const Extent pages = holes_.take(wanted);
    if (const int error = find(pages.data(), wanted)->back(pages)) {
        holes_.add(pages);
        fail_for_room(size, directory, errno_text(error));
    }
    backed_.add(pages);
}

void Arena::add_segment(const std::string& directory, std::size_t size) {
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
    // The first page is never free, so ranges of different segments never merge.
    holes_.add(segments_[index].memory().subspan(page_size()));
    server_.start(id_);
}

/// Gives free pages back to the system, until about `keep` bytes are left.
void Arena::trim(std::size_t keep) {
    while (backed_.total() > keep) {
        Extent pages = whole_pages(backed_.largest());
        if (pages.empty()) return;
        pages = pages.last(std::min(pages.size(), round_up(backed_.total() - keep, page_size())));
        backed_.remove(pages);
        find(pages.data(), pages.size())->punch(pages);
        holes_.add(pages);
    }
}

/// The parent goes on allocating from the inherited segments, so the child must not.
void Arena::restart_in_child() noexcept {
    server_.disown();
    for (Segment& segment : segments_) segment.close();
    blocks_.clear();
    backed_ = {};
    holes_ = {};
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

Extent Arena::view(const SharedAddress& address, std::size_t size) {
    const Extent memory = segment_memory(address);
    if (address.offset > memory.size() || size > memory.size() - address.offset) {
        fail(Status::out_of_range, size, " bytes at offset ", address.offset,
             " lie outside a shared segment of ", memory.size(), " bytes");
    }
    return memory.subspan(address.offset);
}

Extent Arena::segment_memory(const SharedAddress& address) {
    if (!address) fail(Status::bad_argument, "cannot map a null shared address");
    const std::size_t index = segment_index(address.segment);
    if (index < segments().size() && segments_[index].id() == address.segment) {
        return segments_[index].memory();
    }
    const std::lock_guard guard(mapping_mutex_);
    const auto known = foreign_segments_.find(address.segment);
    if (known != foreign_segments_.end()) return known->second;
    const Extent memory = map_segment(obtain_segment(address));
    // A core dump would otherwise hold every peer's arena, and fill in its holes.
    madvise(memory.data(), memory.size(), MADV_DONTDUMP);
    foreign_segments_.emplace(address.segment, memory);
    return memory;
}

void Arena::check_alignment(const SharedAddress& address, std::size_t alignment) {
    if (address.offset % alignment != 0) {
        fail(Status::bad_argument, "shared offset ", address.offset, " is not a multiple of ",
             alignment);
    }
}

}  // namespace farside::btl::sm
