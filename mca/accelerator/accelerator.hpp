#pragma once

// The contract between Farside and a GPU's driver: which memory is a device's, and copies to and
// from it. Any thread may call, and finds its current context as it left it. Failures throw Error.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "mca/component.hpp"

namespace farside::accelerator {

class Device;

/// Where an address lies. Pinned memory counts as the host's.
struct Location {
    Device* device = nullptr;  ///< null if the CPU may load and store it
    bool is_managed = false;   ///< it may, but the pages migrate, so nothing may register them
    /// The end of the device's allocation.
    const std::byte* end = nullptr;

    [[nodiscard]] bool is_host() const noexcept { return !device && !is_managed; }
};

/// `count` blocks of `length` bytes, in memory of any kind. Strides may have any value.
struct Copy {
    std::byte* to;
    const std::byte* from;
    std::size_t length;
    std::size_t count = 1;
    std::int64_t to_stride = 0;
    std::int64_t from_stride = 0;
};

/// Copies that run in order, and never wait for the program's own work on the device. It has two
/// pinned buffers, and a mark for each. One thread uses it at a time.
class Queue {
public:
    static constexpr unsigned slots = 2;
    static constexpr std::size_t slot_size = std::size_t{512} << 10U;

    [[nodiscard]] virtual std::byte* buffer(unsigned slot) noexcept = 0;
    /// Starts it. Both ends must stay valid until a later mark has been reached.
    virtual void copy(const Copy& copy) = 0;
    /// Moves the slot's mark behind all copies so far.
    virtual void mark(unsigned slot) = 0;
    [[nodiscard]] virtual bool has_reached(unsigned slot) = 0;
    virtual void wait(unsigned slot) = 0;
    /// Waits for all copies, and gives the queue back to its device.
    virtual void release() noexcept = 0;

protected:
    ~Queue() = default;
};

struct ReleaseQueue {
    void operator()(Queue* queue) const noexcept { queue->release(); }
};
using QueueLease = std::unique_ptr<Queue, ReleaseQueue>;

/// Lets another process of the node map one address, and the rest of its allocation.
struct IpcHandle {
    std::array<char, 8> component;  ///< its name, since only the same one can read the rest
    std::uint64_t offset;
    std::array<std::byte, 64> opaque;
};

/// Another process's memory, as a device's address here. Dropping it closes the handle, which may
/// wait for the device.
using IpcMapping = std::shared_ptr<std::byte>;

/// One GPU, in one context of its driver's. It lives as long as the process.
class Device {
public:
    /// Makes a queue only if none is free. That allocates, which may wait for the device.
    [[nodiscard]] virtual QueueLease lease_queue() = 0;
    /// Nothing if this memory can't be shared.
    [[nodiscard]] virtual std::optional<IpcHandle> export_memory(const std::byte* address) = 0;
    /// Null if this device can't reach it.
    [[nodiscard]] virtual IpcMapping import_memory(const IpcHandle& handle) = 0;

protected:
    ~Device() = default;
};

class FARSIDE_API Component : public mca::Component {
public:
    /// Finds the driver that the program has loaded. It never loads or initialises one.
    virtual void bind_driver() = 0;
    /// Asks the driver each time, since an address can come back as another kind of memory.
    [[nodiscard]] virtual Location locate(const void* address) = 0;

protected:
    ~Component() = default;
};

}  // namespace farside::accelerator
