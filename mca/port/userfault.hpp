#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <thread>

#include "mca/port/process_state.hpp"
#include "opal/api.hpp"

namespace farside::btl {

/// A userfaultfd that reports the unmapping, moving and discarding of pages, and never a fault.
///
/// Whoever causes an event waits in the kernel until it has been read, and may be holding any lock
/// or be in a signal handler. So the thread that reads takes no lock and allocates nothing: it only
/// appends to a log of fixed size.
class Userfault : NonMovable {
public:
    struct Event {
        AddressRange range;
        bool is_discard = false;  ///< which is reported just before the pages go, not after
    };
    enum class Coverage : std::uint8_t {
        covered,  ///< by one mapping that some userfaultfd has, and every event so far is logged
        uncovered,
        changing,  ///< an event is on its way, perhaps for other pages
    };

    /// Throws, with the reason, if the kernel won't do.
    Userfault();
    ~Userfault();

    [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
    /// False if another userfaultfd has part of it. The range is of whole pages.
    [[nodiscard]] bool add(AddressRange pages) const noexcept;
    /// Leaves alone what another userfaultfd has.
    void remove(AddressRange pages) const noexcept;
    /// One system call, which changes nothing.
    [[nodiscard]] Coverage coverage(AddressRange pages) const noexcept;

    [[nodiscard]] std::uint64_t logged() const noexcept { return logged_.load(); }
    /// One that has been overwritten is reported as a discard of everything.
    [[nodiscard]] Event event(std::uint64_t number) const noexcept;

    /// For a forked child, which has neither the thread nor any watched page.
    void disown() noexcept;

    static constexpr std::size_t log_size = 1024;

private:
    struct Record {
        std::atomic<std::uintptr_t> start;
        std::atomic<std::uintptr_t> end;
        std::atomic<bool> is_discard;
    };

    void start();
    void read_events() noexcept;
    void log(std::uintptr_t start, std::uintptr_t end, bool is_discard) noexcept;
    void close_descriptors() noexcept;

    std::atomic<int> descriptor_ = -1;
    int stop_ = -1;
    std::atomic<bool> is_reading_ = false;
    std::atomic<std::uint64_t> logged_ = 0;
    std::array<Record, log_size> log_{};
    std::unique_ptr<std::thread> thread_;
};

}  // namespace farside::btl
