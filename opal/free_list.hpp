#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "opal/object.hpp"

namespace farside {

/// What a free list gives each item's constructor.
struct Payload {
    std::byte* data = nullptr;  ///< aligned to a cache line; null in a list without payloads
    std::size_t size = 0;
    void* registration = nullptr;  ///< of the chunk that holds `data`
    void* owner = nullptr;         ///< FreeListConfig::owner
};

/// Supplies payload memory, a chunk at a time, already registered.
class PayloadSource {
public:
    struct Chunk {
        std::byte* data;  ///< aligned to a cache line
        std::size_t size;
        void* registration;
    };

    /// Throws if the memory can't be had or registered.
    virtual Chunk acquire(std::size_t size) = 0;
    virtual void release(const Chunk& chunk) noexcept = 0;

protected:
    ~PayloadSource() = default;
};

struct FreeListConfig {
    std::size_t payload_size = 0;
    std::size_t chunk_items = 64;
    std::size_t max_items = std::numeric_limits<std::size_t>::max();
    PayloadSource* source = nullptr;  ///< null for unregistered heap memory; must outlive the list
    void* owner = nullptr;
};

class FARSIDE_API FreeListItem : public Object {
    OBJ_CLASS(FreeListItem, Object);
    friend class BasicFreeList;
    FreeListItem* next_free_ = nullptr;
};

/// A pool that builds each item once, and reuses the most recently returned first. It starts
/// empty, and destroys all items, returned or not, with itself. Its owner serialises calls.
class FARSIDE_API BasicFreeList : NonMovable {
public:
    BasicFreeList(const ObjectClass& item_class, const FreeListConfig& config);
    ~BasicFreeList();

    /// Null at the list's limit: try again once an item is back. If growing fails, it is likewise
    /// null while items are out, and throws when there is none to wait for.
    [[nodiscard]] FreeListItem* get() {
        if (!free_ && !grow()) [[unlikely]]
            return nullptr;
        ++in_use_;
        return std::exchange(free_, free_->next_free_);
    }

    void put(FreeListItem& item) noexcept {
        --in_use_;
        item.next_free_ = std::exchange(free_, &item);
    }

    [[nodiscard]] std::size_t in_use() const noexcept { return in_use_; }
    [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

private:
    struct Chunk;
    bool grow();

    FreeListItem* free_ = nullptr;
    std::size_t in_use_ = 0;
    std::size_t capacity_ = 0;
    const ObjectClass& item_class_;
    FreeListConfig config_;
    std::vector<Chunk> chunks_;
};

/// `Item` derives from FreeListItem, uses OBJ_CLASS, and has a constructor from `const Payload&`.
template <class Item>
class FreeList : public BasicFreeList {
public:
    explicit FreeList(const FreeListConfig& config = {})
        : BasicFreeList(Item::object_class(), config) {}

    [[nodiscard]] Item* get() { return static_cast<Item*>(BasicFreeList::get()); }
};

}  // namespace farside
