#pragma once

#include <list>
#include <mutex>

#include "accelerator_cuda/driver.hpp"
#include "mca/accelerator/accelerator.hpp"

namespace farside::accelerator::cuda {

/// A non-blocking stream. Once made it is never destroyed: freeing pinned memory waits for the
/// whole device, and the program may have destroyed the context by then.
class StreamQueue final : public Queue, NonMovable {
public:
    /// It starts out leased.
    StreamQueue(const Driver& driver, Context context);

    [[nodiscard]] bool try_lease() noexcept { return !is_leased_.exchange(true); }

    std::byte* buffer(unsigned slot) noexcept override { return pinned_ + slot * slot_size; }
    void copy(const Copy& copy) override;
    void mark(unsigned slot) override;
    bool has_reached(unsigned slot) override;
    void wait(unsigned slot) override;
    void release() noexcept override;

private:
    bool try_copy_2d(const Copy& copy) const noexcept;

    const Driver& driver_;
    Context context_;
    Stream stream_ = nullptr;
    std::array<Event, slots> events_{};
    std::byte* pinned_ = nullptr;
    std::uint64_t copies_ = 0;
    std::array<std::uint64_t, slots> marks_{};  ///< counts of copies
    std::uint64_t copies_done_ = 0;             ///< at least
    std::atomic<bool> is_leased_{true};
};

class ContextDevice final : public Device, NonMovable {
public:
    ContextDevice(const Driver& driver, Context context) noexcept
        : driver_(driver), context_(context) {}

    QueueLease lease_queue() override;
    std::optional<IpcHandle> export_memory(const std::byte* address) override;
    IpcMapping import_memory(const IpcHandle& handle) override;

private:
    const Driver& driver_;
    Context context_;
    std::mutex mutex_;
    std::list<StreamQueue> queues_;
};

}  // namespace farside::accelerator::cuda
