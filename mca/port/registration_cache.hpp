#pragma once

#include <map>
#include <memory>

#include "mca/btl.hpp"
#include "mca/port/local_regions.hpp"
#include "mca/port/memory_monitor.hpp"

namespace farside::btl {

/// One context's registrations of the program's own buffers. A buffer is registered once it has
/// been copied often enough, and the kernel is asked at each use whether its pages are the same.
class RegistrationCache : NonMovable {
public:
    /// Shorter buffers cost less to copy than to check.
    static constexpr std::size_t shortest = 16 * 1024 + 1;

    explicit RegistrationCache(Context& context);
    ~RegistrationCache();

    /// Counts a use of these bytes, and says how the first of them are to be transferred.
    LocalExtent find(std::byte* start, std::size_t size);
    /// Unpins the pages that the process no longer has.
    void drop_stale() noexcept;
    /// Returns whether there was anything to unpin.
    bool clear() noexcept;

private:
    class Pin;
    struct Entry {
        std::unique_ptr<MemoryMonitor::Watch> watch;
        Ref<Pin> pin;
        std::uint64_t last_use = 0;
        std::uint64_t hits = 0;
    };
    /// What is known of a range that has been copied.
    struct History {
        std::uintptr_t end = 0;
        std::uint64_t last_use = 0;
        std::uint64_t copies = 0;
        unsigned setbacks = 0;  ///< each doubles the copies before the next registration
    };
    using Entries = std::map<std::uintptr_t, Entry>;

    History& history_of(AddressRange range);
    [[nodiscard]] const Entry* add(AddressRange range, std::uint64_t earlier_use);
    [[nodiscard]] bool make_room(std::size_t bytes, std::uint64_t earlier_use) noexcept;
    Entries::iterator drop(Entries::iterator entry) noexcept;
    void start_monitor();

    Context& context_;
    std::size_t max_pinned_;  ///< 0 if the cache is off
    bool was_asked_for_;
    std::size_t pinned_ = 0;  ///< with what dropped entries' transfers still hold
    bool hides_pages_from_children_ = false;
    std::uint64_t uses_ = 0;
    std::uint64_t endings_seen_ = 0;
    std::shared_ptr<MemoryMonitor> monitor_;
    Entries entries_;  ///< by their first byte; they don't overlap
    std::map<std::uintptr_t, History> histories_;
};

}  // namespace farside::btl
