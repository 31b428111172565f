#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

#include "mca/btl.hpp"

namespace farside::btl {

/// What an entry tells of. The first six have a counter each.
enum class Event : std::uint8_t {
    send,
    receive,
    write,  ///< or an atomic whose result isn't wanted
    read,   ///< or a fetching atomic
    remote_write,
    remote_read,
    buffer_released,  ///< follows the entry of the last message in that receive buffer
};
inline constexpr std::size_t counted_events = static_cast<std::size_t>(Event::buffer_released);

struct Entry {
    Event event = Event::send;
    void* context = nullptr;  ///< as given with the operation or the receive buffer
    /// The local memory: for a receive, the message; for a release, what the buffer holds.
    const std::byte* buffer = nullptr;
    std::size_t length = 0;
    std::uint64_t peer = 0;  ///< the name of the source or the target
    std::uint8_t tag = 0;
    std::optional<std::uint64_t> data = std::nullopt;  ///< sent with a remote operation
    Failure failure = {};
};

/// Entries in the order of their events. Thread-safe, so several ports may share one.
class FARSIDE_API CompletionQueue {
public:
    /// Throws if `capacity` is 0.
    explicit CompletionQueue(std::size_t capacity);

    /// Keeps the entry even when full: what is under way can't be called back.
    void push(const Entry& entry);
    [[nodiscard]] std::optional<Entry> pop();
    /// Sleeps, while another thread makes progress, until there is an entry or the time is up.
    [[nodiscard]] std::optional<Entry> wait(std::chrono::milliseconds timeout);

    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    /// While it is, ports start no operation that asks for an entry.
    [[nodiscard]] bool full() const noexcept { return size_ >= capacity_; }

private:
    std::optional<Entry> take_oldest();

    const std::size_t capacity_;
    std::atomic<std::size_t> size_{0};  ///< so that polling an empty queue takes no lock
    std::mutex mutex_;
    std::condition_variable filled_;
    std::deque<Entry> entries_;
};

}  // namespace farside::btl
