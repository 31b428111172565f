#include "opal/free_list.hpp"

#include <algorithm>
#include <memory>

#include "opal/bytes.hpp"
#include "opal/error.hpp"

namespace farside {
namespace {

struct AlignedDelete {
    std::align_val_t alignment;
    void operator()(std::byte* memory) const noexcept { ::operator delete(memory, alignment); }
};
using AlignedMemory = std::unique_ptr<std::byte, AlignedDelete>;

/// Starts on a cache line at least, so that no two lists share one.
AlignedMemory allocate(std::size_t size, std::size_t alignment = cache_line) {
    const std::align_val_t unit{std::max(alignment, cache_line)};
    return {static_cast<std::byte*>(::operator new(size, unit)), AlignedDelete{unit}};
}

/// The bytes that `count` things of `size` bytes take when each starts on a multiple of `unit`.
std::size_t array_size(std::size_t count, std::size_t size, std::size_t unit) {
    if (size > std::numeric_limits<std::size_t>::max() / 2 / count) {
        fail(Status::no_memory, "cannot allocate ", count, " pooled items of ", size, " bytes");
    }
    return count * round_up(size, unit);
}

/// The payload memory of one chunk, from the list's source or else from the heap.
class PayloadBlock : NonMovable {
public:
    PayloadBlock(const FreeListConfig& config, std::size_t count) : config_(config) {
        const std::size_t size = array_size(count, config.payload_size, cache_line);
        if (size == 0) return;
        if (config.source) {
            memory_ = config.source->acquire(size);
        } else {
            heap_ = allocate(size);
            memory_ = {heap_.get(), size, nullptr};
        }
    }
    ~PayloadBlock() {
        if (config_.source && memory_.data) config_.source->release(memory_);
    }

    Payload operator[](std::size_t index) const {
        return {memory_.data + index * round_up(config_.payload_size, cache_line),
                config_.payload_size, memory_.registration, config_.owner};
    }

private:
    const FreeListConfig& config_;
    AlignedMemory heap_;
    PayloadSource::Chunk memory_{};
};

struct DestroyInPlace {
    ObjectClass::Destroy destroy;
    void operator()(FreeListItem* item) const noexcept { destroy(*item); }
};

}  // namespace

/// Members go in reverse order, so that items are destroyed while their payload is still there.
struct BasicFreeList::Chunk {
    Chunk(const ObjectClass& item_class, const FreeListConfig& config, std::size_t count)
        : payloads(std::make_unique<PayloadBlock>(config, count)),
          storage(allocate(array_size(count, item_class.size, 1), item_class.alignment)) {
        items.reserve(count);
        for (std::size_t i = 0; i < count; ++i) {
            Object* item =
                item_class.construct(storage.get() + i * item_class.size, (*payloads)[i]);
            items.emplace_back(static_cast<FreeListItem*>(item),
                               DestroyInPlace{item_class.destroy});
        }
    }

    std::unique_ptr<PayloadBlock> payloads;
    AlignedMemory storage;
    std::vector<std::unique_ptr<FreeListItem, DestroyInPlace>> items;
};

BasicFreeList::BasicFreeList(const ObjectClass& item_class, const FreeListConfig& config)
    : item_class_(item_class), config_(config) {
    if (!item_class.construct || !item_class.derives_from(FreeListItem::object_class())) {
        fail(Status::bad_argument, "a free list cannot hold ", item_class.name,
             ": it must derive from FreeListItem and have a public constructor from a Payload");
    }
    if (config.chunk_items == 0 || config.max_items == 0) {
        fail(Status::bad_argument, "a free list of ", item_class.name,
             " needs room for at least one item");
    }
}

BasicFreeList::~BasicFreeList() = default;

bool BasicFreeList::grow() {
    const std::size_t count = std::min(config_.chunk_items, config_.max_items - capacity_);
    if (count == 0) return false;
    try {
        chunks_.emplace_back(item_class_, config_, count);
    } catch (const std::exception&) {
        if (in_use_ == 0) throw;
        return false;
    }
    // Backwards, so that a new chunk is handed out in address order.
    for (std::size_t i = count; i-- > 0;) {
        FreeListItem* item = chunks_.back().items[i].get();
        item->next_free_ = std::exchange(free_, item);
    }
    capacity_ += count;
    return true;
}

}  // namespace farside
