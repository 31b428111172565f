#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "mca/port/userfault.hpp"

namespace farside::btl {

/// Three pages that form a mapping of their own, for trying things out.
class ScratchPages : NonMovable {
public:
    ScratchPages();
    ~ScratchPages();

    [[nodiscard]] std::span<std::byte> middle() const noexcept;
    [[nodiscard]] AddressRange range() const noexcept;

private:
    std::byte* mapping_;
};

/// Widens a range to whole pages.
AddressRange pages_of(AddressRange bytes) noexcept;

/// Tells whether addresses still lead to the pages that were pinned there. The kernel does the
/// watching, so it doesn't matter who changes them, or by which call. There is one in a process,
/// while anyone needs it. Thread-safe.
class MemoryMonitor : NonMovable {
public:
    /// A range that is watched until this object goes, which must precede the monitor's end.
    class Watch : NonMovable {
    public:
        Watch(MemoryMonitor& monitor, AddressRange bytes) : monitor_(monitor), bytes_(bytes) {}
        ~Watch();

        [[nodiscard]] const AddressRange& range() const noexcept { return bytes_; }
        /// Whether the pages are known to have changed.
        [[nodiscard]] bool has_ended() const noexcept { return has_ended_.load(); }
        /// Whether they have certainly not. Costs a system call.
        [[nodiscard]] bool is_intact() noexcept;

    private:
        friend MemoryMonitor;

        MemoryMonitor& monitor_;
        AddressRange bytes_;
        std::atomic<bool> has_ended_ = false;
    };

    /// Throws, with the reason, if this kernel could change pages unseen, other than by guard
    /// regions.
    static std::shared_ptr<MemoryMonitor> acquire();
    /// For acquire().
    MemoryMonitor();
    ~MemoryMonitor();

    /// Whether madvise(MADV_GUARD_INSTALL) drops pages with no event.
    [[nodiscard]] bool misses_guard_regions() const noexcept { return misses_guard_regions_; }

    /// Watches the first part of `bytes` that lies in a private, anonymous mapping. Null if there
    /// is none, or watching it now wouldn't be safe. Pin the pages afterwards.
    std::unique_ptr<Watch> watch(AddressRange bytes);
    /// Rises whenever watches have ended.
    [[nodiscard]] std::uint64_t endings() noexcept;
    /// Lets go of the mappings in which nothing is watched any more.
    void trim() noexcept;

private:
    using Clock = std::chrono::steady_clock;
    struct Discard {
        AddressRange range;
        Clock::time_point seen;
    };

    void catch_up() noexcept;
    // These need the lock.
    void read_log() noexcept;
    void end_watches(AddressRange range) noexcept;
    void release_unwatched(const std::vector<AddressRange>& mappings) noexcept;

    Userfault kernel_;
    bool misses_guard_regions_ = false;
    std::atomic<std::uint64_t> events_seen_ = 0;
    std::atomic<std::uint64_t> endings_ = 0;

    std::mutex mutex_;
    std::vector<Watch*> watches_;
    std::array<Discard, 64> discards_{};  ///< the latest
    std::size_t discard_count_ = 0;
};

}  // namespace farside::btl
