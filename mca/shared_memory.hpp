#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

namespace farside {

/// Names a byte of shared memory to the other processes of the node. All zeroes name nothing.
struct SharedAddress {
    std::uint64_t segment = 0;  ///< unique on the node, never 0
    std::uint64_t owner = 0;    ///< how to get the segment from its owner
    std::uint64_t offset = 0;

    explicit operator bool() const noexcept { return segment != 0; }
};

/// The process's arena of memory that its user's other processes on the node can map. Thread-safe.
/// In a steady state no call makes a system call.
class SharedMemory {
public:
    /// Memory aligned to a cache line, with undefined contents. Touching it never raises SIGBUS.
    /// Throws, naming the cause and the cure.
    virtual std::byte* allocate(std::size_t size) = 0;
    virtual std::byte* allocate_zeroed(std::size_t size) {
        return static_cast<std::byte*>(std::memset(allocate(size), 0, size));
    }
    /// For memory that stands in for the heap: null, rather than use room that others may need.
    /// What a forked child stores there stays its own.
    [[nodiscard]] virtual std::byte* allocate_if_plentiful(std::size_t /*size*/) { return nullptr; }
    virtual void free(std::byte* block) noexcept = 0;

    /// Where the range is, if it lies in this process's arena.
    [[nodiscard]] virtual std::optional<SharedAddress> locate(const void* start,
                                                              std::size_t size) const = 0;

    /// Any process's memory, this one's included, as mapped here until the process ends. The owner
    /// needn't be calling Farside. Throws if it can't be mapped.
    virtual std::byte* map(const SharedAddress& address) = 0;
    /// The same, but only until give_back(), so that memory can go when its owner has.
    virtual std::byte* borrow(const SharedAddress& address) { return map(address); }
    virtual void give_back(std::uint64_t /*segment*/) noexcept {}

protected:
    ~SharedMemory() = default;
};

}  // namespace farside
