#include "mca/port/memory_monitor.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "opal/bytes.hpp"
#include "opal/error.hpp"
#include "opal/log.hpp"
#include "opal/system.hpp"

namespace farside::btl {
namespace {

using Coverage = Userfault::Coverage;

constexpr int install_guard_region = 102;  // MADV_GUARD_INSTALL, since Linux 6.13
/// Pages go a few instructions after their discard is reported. Pinned in between, they would go
/// unseen; that takes a program which discards a buffer while it starts a transfer on it.
constexpr std::chrono::seconds pause_after_discard{1};

std::size_t bytes_in_page() noexcept {
    static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    return size;
}

/// Some kernels give a store a copy of a page that has been read-only for a while, if anyone else
/// holds it. A pipe stands in for the adapter.
bool keeps_held_pages(std::span<std::byte> page) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
    const Descriptor out(ends[0]);
    const Descriptor in(ends[1]);
    page[0] = std::byte{1};
    const iovec held{page.data(), 1};
    if (vmsplice(in.get(), &held, 1, 0) != 1 ||
        mprotect(page.data(), page.size(), PROT_READ) != 0 ||
        mprotect(page.data(), page.size(), PROT_READ | PROT_WRITE) != 0) {
        return false;
    }
    page[0] = std::byte{2};
    std::byte seen{};
    return read(out.get(), &seen, 1) == 1 && seen == page[0];
}

// A forked child must not keep the descriptor open, nor take locks that a lost thread may hold.
std::atomic<Userfault*> open_userfault = nullptr;
std::atomic<bool> is_forked_child = false;

void on_fork_in_child() {
    is_forked_child = true;
    if (Userfault* inherited = open_userfault.exchange(nullptr)) inherited->disown();
}

}  // namespace

ScratchPages::ScratchPages()
    : mapping_(static_cast<std::byte*>(
          mmap(nullptr, 5 * bytes_in_page(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    if (mapping_ == MAP_FAILED) fail(Status::no_memory, "mmap: ", errno_text(errno));
    if (mprotect(mapping_ + bytes_in_page(), 3 * bytes_in_page(), PROT_READ | PROT_WRITE) != 0) {
        munmap(mapping_, 5 * bytes_in_page());
        fail(Status::no_memory, "there is no memory for three pages");
    }
}

ScratchPages::~ScratchPages() { munmap(mapping_, 5 * bytes_in_page()); }

std::span<std::byte> ScratchPages::middle() const noexcept {
    return {mapping_ + 2 * bytes_in_page(), bytes_in_page()};
}

AddressRange ScratchPages::range() const noexcept {
    const auto start = reinterpret_cast<std::uintptr_t>(mapping_) + bytes_in_page();
    return {start, start + 3 * bytes_in_page()};
}

AddressRange pages_of(AddressRange bytes) noexcept {
    const std::uintptr_t mask = bytes_in_page() - 1;
    return {bytes.start & ~mask, (bytes.end + mask) & ~mask};
}

std::shared_ptr<MemoryMonitor> MemoryMonitor::acquire() {
    if (is_forked_child) fail(Status::unsupported, "this process is a forked child");
    static const int fork_error = pthread_atfork(nullptr, nullptr, on_fork_in_child);
    if (fork_error != 0) fail(Status::no_memory, "pthread_atfork: ", errno_text(fork_error));

    // Never destroyed, since a process may exit with its ports open.
    static auto& mutex = *new std::mutex;
    static auto& current = *new std::weak_ptr<MemoryMonitor>;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<MemoryMonitor> monitor = current.lock();
    if (!monitor) current = monitor = std::make_shared<MemoryMonitor>();
    return monitor;
}

MemoryMonitor::MemoryMonitor() {
    const ScratchPages scratch;
    if (!keeps_held_pages(scratch.middle())) {
        fail(Status::unsupported, "this kernel may replace a pinned page");
    }
    if (kernel_.coverage(scratch.range()) != Coverage::uncovered || !kernel_.add(scratch.range()) ||
        kernel_.coverage(scratch.range()) != Coverage::covered) {
        fail(Status::unsupported,
             "this kernel's userfaultfd can't watch pages without taking their faults");
    }
    misses_guard_regions_ =
        madvise(scratch.middle().data(), scratch.middle().size(), install_guard_region) == 0 &&
        kernel_.coverage(scratch.range()) == Coverage::covered && kernel_.logged() == 0;
    open_userfault = &kernel_;
}

// Closing would not do: a child that was made without fork() may hold the descriptor, and every
// munmap of a watched mapping would then wait for ever.
MemoryMonitor::~MemoryMonitor() {
    trim();
    Userfault* ours = &kernel_;
    open_userfault.compare_exchange_strong(ours, nullptr);
}

MemoryMonitor::Watch::~Watch() {
    if (is_forked_child) return;
    const std::scoped_lock lock(monitor_.mutex_);
    std::erase(monitor_.watches_, this);
}

// A mapping that took the place of ours with no event, as by shmat(SHM_REMAP), is not covered.
bool MemoryMonitor::Watch::is_intact() noexcept {
    const Coverage coverage = monitor_.kernel_.coverage(pages_of(bytes_));
    if (coverage == Coverage::uncovered && !has_ended_.exchange(true)) ++monitor_.endings_;
    monitor_.catch_up();
    return coverage == Coverage::covered && !has_ended();
}

std::unique_ptr<MemoryMonitor::Watch> MemoryMonitor::watch(AddressRange bytes) {
    if (is_forked_child) return nullptr;
    std::unique_ptr<Watch> made;  // outlives the lock, which its destructor takes
    const std::scoped_lock lock(mutex_);
    // A mapping can have only one userfaultfd, and the program's or its MPI's comes first.
    if (has_other_userfaultfd(kernel_.descriptor())) {
        end_watches({0, UINTPTR_MAX});
        release_unwatched(private_anonymous_mappings());
        return nullptr;
    }

    const Coverage coverage = kernel_.coverage(pages_of(bytes));
    if (coverage == Coverage::changing) return nullptr;
    if (coverage == Coverage::covered && !kernel_.add(pages_of(bytes))) return nullptr;
    if (coverage == Coverage::uncovered) {
        const std::vector<AddressRange> mappings = private_anonymous_mappings();
        const auto mapping =
            std::ranges::find_if(mappings, [&](AddressRange each) { return each.overlaps(bytes); });
        if (mapping == mappings.end()) return nullptr;
        bytes = {std::max(bytes.start, mapping->start), std::min(bytes.end, mapping->end)};
        // Old watches there must not come back to life.
        if (kernel_.coverage(*mapping) != Coverage::covered) end_watches(*mapping);
        // The whole, since a part would be split off, and mremap refuses a range that is split.
        if (!kernel_.add(*mapping)) return nullptr;
    }

    if (kernel_.coverage(pages_of(bytes)) != Coverage::covered) return nullptr;
    read_log();
    const Clock::time_point since = Clock::now() - pause_after_discard;
    if (std::ranges::any_of(discards_, [&](const Discard& discard) {
            return discard.seen > since && discard.range.overlaps(bytes);
        })) {
        return nullptr;
    }
    made = std::make_unique<Watch>(*this, bytes);
    watches_.push_back(made.get());
    return made;
}

std::uint64_t MemoryMonitor::endings() noexcept {
    catch_up();
    return endings_.load();
}

void MemoryMonitor::trim() noexcept {
    if (is_forked_child) return;
    const std::scoped_lock lock(mutex_);
    attempt([&] { release_unwatched(private_anonymous_mappings()); });
}

void MemoryMonitor::catch_up() noexcept {
    if (events_seen_.load() == kernel_.logged() || is_forked_child) return;
    const std::scoped_lock lock(mutex_);
    read_log();
}

void MemoryMonitor::read_log() noexcept {
    const std::uint64_t logged = kernel_.logged();
    const Clock::time_point now = Clock::now();
    const std::uint64_t oldest =
        logged - std::min<std::uint64_t>(logged - events_seen_, Userfault::log_size);
    for (std::uint64_t number = oldest; number < logged; ++number) {
        Userfault::Event event = kernel_.event(number);
        end_watches(event.range);
        if (!event.is_discard) continue;
        Discard& discard = discards_[discard_count_++ % discards_.size()];
        if (discard.seen > now - pause_after_discard) {
            event.range = {std::min(event.range.start, discard.range.start),
                           std::max(event.range.end, discard.range.end)};
        }
        discard = {event.range, now};
    }
    events_seen_ = logged;
}

void MemoryMonitor::end_watches(AddressRange range) noexcept {
    for (Watch* watch : watches_) {
        if (watch->bytes_.overlaps(range) && !watch->has_ended_.exchange(true)) ++endings_;
    }
}

void MemoryMonitor::release_unwatched(const std::vector<AddressRange>& mappings) noexcept {
    for (const AddressRange& mapping : mappings) {
        const auto needs_it = [&](const Watch* watch) {
            return !watch->has_ended() && watch->bytes_.overlaps(mapping);
        };
        if (std::ranges::none_of(watches_, needs_it)) kernel_.remove(mapping);
    }
}

}  // namespace farside::btl
