#pragma once

#include <algorithm>

#include "opal/log.hpp"
#include "osc_rdma/route/router.hpp"
#include "osc_rdma/sync/control_block.hpp"
#include "osc_rdma/window/allocation.hpp"
#include "osc_rdma/window/regions.hpp"

namespace farside::osc {

/// What this rank opens to the others in one window. Its regions and counters need the engine's
/// lock; the rest is fixed once the window is made.
class OwnMemory : NonMovable {
public:
    /// What offsets count from; null in a dynamic window.
    [[nodiscard]] std::byte* base() const noexcept { return base_; }
    [[nodiscard]] ControlBlock& control() const noexcept {
        return ControlBlock::behind(first_lock(), lock_count_);
    }
    [[nodiscard]] AccumulateLocks locks() const noexcept { return {first_lock(), lock_count_}; }
    /// Null if no other rank may map this one's memory.
    [[nodiscard]] SharedMemory* arena() const noexcept { return arena_; }
    /// Maps a neighbour's memory as SharedMemory::map() does, for as long as the window lives.
    std::byte* map(const SharedAddress& address, std::size_t size) {
        return mappings_.emplace_back(arena_->map(address, size)).get();
    }
    /// It needs no lock.
    [[nodiscard]] bool has_lost_neighbour() const noexcept {
        return std::ranges::any_of(neighbours_, [&](const Neighbour& neighbour) {
            return !arena_->owner_is_alive(neighbour.control);
        });
    }
    /// A neighbour's memory, at an address that the program may be given. Null if it isn't shared.
    std::byte* map_for_program(int rank, std::size_t size) {
        const auto found = std::ranges::lower_bound(neighbours_, rank, {}, &Neighbour::rank);
        if (found == neighbours_.end() || found->rank != rank || !found->memory || size == 0)
            return nullptr;
        if (!found->programs) found->programs = arena_->map_for_program(found->memory, size);
        return found->programs.get();
    }
    /// Made at the first call.
    Directory& directory() {
        if (!directory_.data()) {
            directory_ = Allocation(arena_, sizeof(Directory), Allocation::Contents::any);
            new (directory_.data()) Directory;
            control().directory = directory_.address();
            control().has_directory = true;
        }
        return *reinterpret_cast<Directory*>(directory_.data());
    }
    Regions& regions() noexcept { return regions_; }
    /// Says what kind of memory the region at `start` is.
    void place(std::int64_t start, const accelerator::Location& location) noexcept {
        if (Regions::Region* region = regions_.find(start)) region->location = location;
        if (location.device) device_.store(location.device, std::memory_order_relaxed);
    }
    /// Of the latest region in device memory; null if there never was one. It needs no lock.
    [[nodiscard]] accelerator::Device* device() const noexcept {
        return device_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] bool has_device_memory() const noexcept { return device() != nullptr; }
    /// For notified access.
    [[nodiscard]] std::span<SharedCount> counters() const noexcept { return counters_; }

    void replace_counters(int count) {
        if (count < 0)
            fail(Status::bad_argument, "a window can't have ", count, " notification counters.");
        counter_block_ = Allocation(arena_, count * sizeof(SharedCount));
        counters_ = {reinterpret_cast<SharedCount*>(counter_block_.data()),
                     static_cast<std::size_t>(count)};
        std::uninitialized_value_construct_n(counters_.data(), count);
        control().notify_counters = counter_block_.address();
        control().notify_count = count;
    }

    /// Registers the region with a transport, once. If that fails it is null ever after, so that
    /// all origins see the region alike.
    btl::Exposure* expose(Regions::Region& region, Transport& transport) {
        if (!region.location.is_host()) return nullptr;
        const auto [entry, is_new] = region.exposures.try_emplace(transport.index);
        const auto [low, high] = region.bounds;
        try {
            if (is_new)
                entry->second = transport.port->expose(displaced(base_, low), high - low,
                                                       btl::Ordering::relaxed);
        } catch (const Error& error) {
            if (!std::exchange(transport.warned_of_registration, true)) {
                warn(concat("a window's memory will be reached by messages, which is slower than ",
                            transport.candidate->name, "'s RDMA: ", error.what()));
            }
        }
        return entry->second.get();
    }

    /// Lets origins read the keys to the region, if any, and to the lock. Only one transport gets
    /// the latter, since two adapters' atomics aren't atomic with each other.
    void publish_keys(std::uint32_t window, Regions::Region* region, Transport& transport,
                      bool offers_lock) {
        const btl::Exposure* memory = region ? expose(*region, transport) : nullptr;
        if (!transport.directory) return;
        offers_lock = offers_lock && !lock_exposure_ &&
                      transport.port->capabilities().atomics == btl::Rdma::hardware;
        try {
            auto* lock = reinterpret_cast<std::byte*>(&control().lock);
            if (offers_lock) lock_exposure_ = transport.port->expose(lock, sizeof(WindowLock));
        } catch (const Error& error) {
            explain(Topic::osc, "a window's lock will be taken by messages: ", error.what());
        }
        publications_.push_back(transport.directory->publish(
            window, memory ? memory->key : ByteView(),
            offers_lock && lock_exposure_ ? lock_exposure_->key : ByteView()));
    }

    /// Takes back all keys. Memory that other ranks may still be writing is never reused.
    void withdraw(bool in_use) noexcept {
        publications_.clear();
        lock_exposure_ = {};
        regions_ = {};
        if (!in_use) return;
        for (Allocation* block : {&control_, &allocation_, &counter_block_, &directory_})
            block->quarantine();
    }

private:
    friend class WindowBuilder;

    struct Neighbour {
        int rank;
        SharedAddress control;
        SharedAddress memory;
        SharedMemory::Mapping programs{};
    };

    [[nodiscard]] AccumulateLock* first_lock() const noexcept {
        return reinterpret_cast<AccumulateLock*>(control_.data());
    }

    SharedMemory* arena_ = nullptr;
    unsigned lock_count_ = 0;
    std::atomic<accelerator::Device*> device_{nullptr};
    std::byte* base_ = nullptr;
    Allocation control_;
    Allocation allocation_;
    Allocation counter_block_;
    Allocation directory_;
    std::vector<Neighbour> neighbours_;  ///< in the order of their ranks
    std::vector<SharedMemory::Mapping> mappings_;
    std::span<SharedCount> counters_;
    Regions regions_;
    Ref<btl::Exposure> lock_exposure_;
    std::vector<KeyDirectory::Publication> publications_;
};

}  // namespace farside::osc
