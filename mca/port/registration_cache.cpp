#include "mca/port/registration_cache.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "mca/parameters.hpp"
#include "opal/log.hpp"

namespace farside::btl {
namespace {

constexpr std::size_t usual_max_pinned = 256U << 20U;
constexpr std::size_t most_entries = 1024;
constexpr std::size_t most_histories = 4096;
/// A buffer is copied at least once, and for at least this much, before it is registered.
constexpr std::size_t bytes_copied_first = 256U << 10U;
/// An entry that ends with fewer has cost more than it saved.
constexpr std::uint64_t worthwhile_hits = 4;
constexpr unsigned most_setbacks = 12;

/// Empty for `auto`.
std::optional<bool> is_cache_wanted() {
    return mca::parse_flag(mca::parameters::registration_cache.get());
}

std::size_t read_max_pinned() {
    if (!is_cache_wanted().value_or(true)) return 0;
    if (const std::uint64_t size = mca::parameters::registration_cache_size.get()) return size;
    // The rest is for windows, buffers and the MPI, none of which can do without.
    rlimit limit{};
    return getrlimit(RLIMIT_MEMLOCK, &limit) == 0
               ? std::min<rlim_t>(limit.rlim_cur / 4, usual_max_pinned)
               : 0;
}

std::byte* pointer_to(std::uintptr_t address) noexcept {
    return reinterpret_cast<std::byte*>(address);
}

}  // namespace

/// A registration, which counts against the cache's limit until its last transfer ends.
class RegistrationCache::Pin final : public Object {
public:
    Pin(Ref<Region> registered, std::size_t bytes, std::size_t& total) noexcept
        : region(std::move(registered)), bytes_(bytes), total_(total) {
        total_ += bytes_;
    }
    ~Pin() override { total_ -= bytes_; }

    const Ref<Region> region;

private:
    std::size_t bytes_;
    std::size_t& total_;
};

RegistrationCache::RegistrationCache(Context& context)
    : context_(context),
      max_pinned_(read_max_pinned()),
      was_asked_for_(is_cache_wanted().value_or(false)) {}

RegistrationCache::~RegistrationCache() { clear(); }

LocalExtent RegistrationCache::find(std::byte* start, std::size_t size) {
    if (max_pinned_ == 0) return {.end = start + size};
    drop_stale();
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    const auto in_place = [](const Entry& entry) {
        return LocalExtent{pointer_to(entry.watch->range().end), entry.pin->region.get(),
                           entry.pin};
    };
    ++uses_;

    const auto next = entries_.upper_bound(address);
    if (next != entries_.begin() && address < std::prev(next)->second.watch->range().end) {
        Entry& entry = std::prev(next)->second;
        if (entry.watch->is_intact()) {
            entry.last_use = uses_;
            ++entry.hits;
            return in_place(entry);
        }
        const std::uintptr_t end = entry.watch->range().end;
        drop_stale();
        return {.end = pointer_to(end)};
    }

    AddressRange range{address, address + std::min(size, LocalRegions::slice_size)};
    if (next != entries_.end()) range.end = std::min(range.end, next->first);
    if (range.size() < shortest) return {.end = pointer_to(range.end)};

    History& history = history_of(range);
    const std::uint64_t earlier_use = std::exchange(history.last_use, uses_);
    const std::uint64_t copies_first =
        std::max<std::uint64_t>(bytes_copied_first / range.size(), 1);
    if (history.copies++ < copies_first << history.setbacks) return {.end = pointer_to(range.end)};
    history.copies = 0;
    const Entry* entry = add(range, earlier_use);
    if (!entry) {
        history.setbacks = std::min(history.setbacks + 1, most_setbacks);
        return {.end = pointer_to(range.end)};
    }
    const std::uintptr_t first = entry->watch->range().start;
    if (entry->watch->range().end < range.end)
        history.copies = copies_first << history.setbacks;  // for the rest
    return first == address ? in_place(*entry) : LocalExtent{.end = pointer_to(first)};
}

RegistrationCache::History& RegistrationCache::history_of(AddressRange range) {
    const auto next = histories_.lower_bound(range.end);
    if (next != histories_.begin() && std::prev(next)->second.end > range.start)
        return std::prev(next)->second;
    if (histories_.size() == most_histories) histories_.clear();
    return histories_[range.start] = {.end = range.end};
}

/// Null if the range has to be copied.
const RegistrationCache::Entry* RegistrationCache::add(AddressRange range,
                                                       std::uint64_t earlier_use) try {
    if (!make_room(pages_of(range).size(), earlier_use)) return nullptr;
    if (!monitor_) start_monitor();
    std::unique_ptr<MemoryMonitor::Watch> watch = monitor_->watch(range);
    if (!watch) return nullptr;
    range = watch->range();
    const AddressRange pages = pages_of(range);
    Ref<Pin> pin = make<Pin>(
        context_.register_memory(pointer_to(range.start), range.size(), Access::local_write),
        pages.size(), pinned_);
    if (hides_pages_from_children_) madvise(pointer_to(pages.start), pages.size(), MADV_DOFORK);
    return &(entries_[range.start] = {std::move(watch), std::move(pin), uses_, 0});
} catch (const std::exception& error) {
    explain(Topic::btl,
            max_pinned_ == 0 ? "there is no registration cache, so transfers copy their buffers: "
                             : "a transfer copies its buffer: ",
            error.what());
    return nullptr;
}

void RegistrationCache::start_monitor() {
    const std::size_t max_pinned = std::exchange(max_pinned_, 0);  // for good, if this throws
    std::shared_ptr<MemoryMonitor> monitor = MemoryMonitor::acquire();
    if (monitor->misses_guard_regions() && !was_asked_for_) {
        fail(Status::unsupported,
             "this kernel doesn't report madvise(MADV_GUARD_INSTALL). If the program "
             "doesn't use that on its buffers, set ",
             mca::parameters::registration_cache.name, " to true");
    }
    max_pinned_ = max_pinned;

    // After ibv_fork_init(), older libibverbs takes registered pages away from forked children,
    // which splits their mapping. No kernel that the monitor accepts needs that, and children need
    // their heap.
    const ScratchPages scratch;
    const auto watch = monitor->watch(scratch.range());
    if (!watch)
        fail(Status::unsupported, "the process has another userfaultfd, or is unmapping memory");
    const Ref<Region> region = context_.register_memory(
        scratch.middle().data(), scratch.middle().size(), Access::local_write);
    if (!watch->is_intact() && !watch->has_ended())
        fail(Status::unsupported, "memory is being unmapped");
    hides_pages_from_children_ = watch->has_ended();
    monitor_ = monitor;
}

/// What has been used since the range last was stays: buffers that take turns and don't all fit
/// would otherwise be registered at every use.
bool RegistrationCache::make_room(std::size_t bytes, std::uint64_t earlier_use) noexcept {
    if (bytes > max_pinned_) return false;
    while (pinned_ + bytes > max_pinned_ || entries_.size() == most_entries) {
        const auto oldest = std::ranges::min_element(
            entries_, {}, [](const auto& each) { return each.second.last_use; });
        if (oldest == entries_.end() || oldest->second.last_use > earlier_use) return false;
        drop(oldest);
    }
    return true;
}

RegistrationCache::Entries::iterator RegistrationCache::drop(Entries::iterator entry) noexcept {
    const AddressRange range = entry->second.watch->range();
    const auto next = histories_.lower_bound(range.end);
    if (next != histories_.begin() && std::prev(next)->second.end > range.start) {
        unsigned& setbacks = std::prev(next)->second.setbacks;
        setbacks = entry->second.hits < worthwhile_hits ? std::min(setbacks + 1, most_setbacks) : 0;
    }
    return entries_.erase(entry);
}

void RegistrationCache::drop_stale() noexcept {
    if (entries_.empty()) return;
    const std::uint64_t endings = monitor_->endings();
    if (std::exchange(endings_seen_, endings) == endings) return;
    const std::size_t before = entries_.size();
    for (auto entry = entries_.begin(); entry != entries_.end();) {
        entry = entry->second.watch->has_ended() ? drop(entry) : std::next(entry);
    }
    if (entries_.size() != before) monitor_->trim();
}

bool RegistrationCache::clear() noexcept {
    if (entries_.empty()) return false;
    entries_.clear();
    monitor_->trim();
    return true;
}

}  // namespace farside::btl
