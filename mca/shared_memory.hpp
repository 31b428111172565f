#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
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
///
/// An MPI caches its registrations of the program's addresses, and forgets one only when the
/// address is unmapped. So an address that the program may see keeps its page until it is unmapped.
class SharedMemory {
public:
    /// Points to the first byte that was asked for, and keeps the memory mapped.
    using Mapping = std::shared_ptr<std::byte>;

    /// Memory aligned to a cache line, with undefined contents. Touching it never raises SIGBUS.
    /// Throws, naming the cause and the cure.
    virtual std::byte* allocate(std::size_t size) = 0;
    /// The same, but zeroed. With `own_pages` it starts a page and shares none with another block.
    virtual std::byte* allocate_zeroed(std::size_t size, bool own_pages) = 0;
    /// For memory that stands in for the heap: null, rather than use room that others may need.
    /// What a forked child stores there stays its own.
    [[nodiscard]] virtual std::byte* allocate_if_plentiful(std::size_t size) = 0;
    virtual void free(std::byte* block) noexcept = 0;

    /// Where the range is, if it lies in this process's arena.
    [[nodiscard]] virtual std::optional<SharedAddress> locate(const void* start,
                                                              std::size_t size) const = 0;

    // These map any process's memory, this one's included, and throw if they can't. The owner
    // needn't be calling Farside.

    /// For Farside's own use. With a `size` of 0, all that follows in the segment is mapped.
    virtual Mapping map(const SharedAddress& address, std::size_t size) = 0;
    /// At an address that the program may be given.
    virtual Mapping map_for_program(const SharedAddress& address, std::size_t size) = 0;

    /// False only if the memory's owner is known to have ended.
    [[nodiscard]] virtual bool owner_is_alive(const SharedAddress& address) const noexcept = 0;

protected:
    ~SharedMemory() = default;
};

}  // namespace farside
