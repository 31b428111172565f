#pragma once

#include <algorithm>

#include "mca/port/port.hpp"
#include "osc_rdma/window/allocation.hpp"

namespace farside::osc {

/// Where origins read the keys to this rank's windows by RDMA, with no help from its CPU. A
/// window's name gives its slot. If that is taken, or its keys are too long, origins ask by
/// message.
class KeyDirectory : NonMovable {
public:
    struct Entry {
        [[nodiscard]] bool is_of(std::uint32_t name) const noexcept {
            return window == name && memory_size + lock_size <= std::ssize(keys);
        }
        [[nodiscard]] ByteView memory_key() const noexcept { return {keys.data(), memory_size}; }
        [[nodiscard]] ByteView lock_key() const noexcept {
            return {keys.data() + memory_size, lock_size};
        }

        std::uint32_t window;  ///< 0 if the slot is free
        std::uint16_t memory_size;
        std::uint16_t lock_size;
        std::array<std::byte, 504> keys;
    };
    /// Frees its slot when it goes.
    using Publication = std::shared_ptr<Entry>;

    static constexpr std::size_t slots = 512;
    static std::uint64_t offset_of(std::uint32_t window) noexcept {
        return window % slots * sizeof(Entry);
    }

    explicit KeyDirectory(btl::Port& port)
        : exposure_(port.expose(entries_->data(), slots * sizeof(Entry))) {}

    [[nodiscard]] ByteView key() const noexcept { return exposure_->key; }

    /// Either key may be empty. Null if there is no room.
    Publication publish(std::uint32_t window, ByteView memory_key, ByteView lock_key) {
        auto* entry = reinterpret_cast<Entry*>(entries_->data() + offset_of(window));
        if (entry->window != 0 || memory_key.size() + lock_key.size() > entry->keys.size())
            return {};
        Publication publication(entry, [kept = entries_](Entry* own) { own->window = 0; });
        std::ranges::copy(lock_key, std::ranges::copy(memory_key, entry->keys.begin()).out);
        entry->memory_size = memory_key.size();
        entry->lock_size = lock_key.size();
        entry->window = window;
        return publication;
    }

private:
    std::shared_ptr<Allocation> entries_ = std::make_shared<Allocation>(
        nullptr, slots * sizeof(Entry), Allocation::Contents::zeroes, Allocation::page_size());
    Ref<btl::Exposure> exposure_;
};

}  // namespace farside::osc
