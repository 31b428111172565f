#include "openmpi/datatype.hpp"

#include <mutex>
#include <unordered_map>

#include "opal/error.hpp"
#include "openmpi/datatype_decode.hpp"

namespace farside::openmpi {

constinit std::array<detail::LayoutSlot, detail::slot_count> detail::slots{};

namespace {

/// Owns the layouts that the slots point to, and those of types numbered beyond the slots.
/// An attribute on each derived type reports its end. Open MPI may do that from any thread, in the
/// middle of any call, so the mutex is never held across a call to MPI.
class Cache {
public:
    void start() {
        std::call_once(started_, [this] {
            if (PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &key_, this) !=
                MPI_SUCCESS) {
                fail(Status::no_memory, "cannot create an attribute key for datatypes");
            }
        });
    }

    void clear() noexcept {
        const std::scoped_lock lock(mutex_);
        for (const auto& [type, entry] : entries_) vacate(type, entry);
        entries_ = Entries();
    }

    const Datatype* find(MPI_Datatype type) {
        const std::scoped_lock lock(mutex_);
        const auto found = entries_.find(type);
        return found == entries_.end() ? nullptr : found->second.layout.get();
    }

    /// Of threads that decoded one type at once, the first to come here decides for all.
    const Datatype& insert(MPI_Datatype type, Ref<const Datatype> layout, bool can_be_freed) {
        std::unique_lock lock(mutex_);
        const auto [position, is_first] = entries_.try_emplace(type, Entry{std::move(layout)});
        Entry& entry = position->second;
        if (!is_first) return *entry.layout;

        lock.unlock();
        const bool watched =
            !can_be_freed || PMPI_Type_set_attr(type, key_, nullptr) == MPI_SUCCESS;
        const auto number = static_cast<std::size_t>(PMPI_Type_c2f(type));
        lock.lock();
        if (!watched) {
            entries_.erase(type);
            fail(Status::no_memory, "cannot set an attribute on a datatype");
        }
        if (number < detail::slot_count) {
            entry.slot = &detail::slots[number];
            entry.slot->layout.store(entry.layout.get(), std::memory_order_relaxed);
            entry.slot->owner.store(type, std::memory_order_release);
        }
        return *entry.layout;
    }

private:
    struct Entry {
        Ref<const Datatype> layout;
        detail::LayoutSlot* slot = nullptr;
    };
    using Entries = std::unordered_map<MPI_Datatype, Entry>;

    static void vacate(MPI_Datatype type, const Entry& entry) noexcept {
        if (entry.slot && entry.slot->owner.load(std::memory_order_relaxed) == type) {
            entry.slot->owner.store(nullptr, std::memory_order_relaxed);
        }
    }

    static int forget(MPI_Datatype type, int /*key*/, void* /*value*/, void* self) noexcept {
        auto& cache = *static_cast<Cache*>(self);
        const std::scoped_lock lock(cache.mutex_);
        if (const auto node = cache.entries_.extract(type)) vacate(type, node.mapped());
        return MPI_SUCCESS;
    }

    std::once_flag started_;
    int key_ = MPI_KEYVAL_INVALID;
    std::mutex mutex_;
    Entries entries_;
};

/// Never destroyed: programs free types, and finalize, in their own exit handlers.
Cache& cache() {
    static Cache& instance = *new Cache;
    return instance;
}

int combiner_of(MPI_Datatype type) {
    int count = 0;
    int combiner = MPI_UNDEFINED;
    PMPI_Type_get_envelope(type, &count, &count, &count, &combiner);
    return combiner;
}

}  // namespace

void start_datatypes() { cache().start(); }

void stop_datatypes() noexcept { cache().clear(); }

const Datatype& detail::find_or_decode(MPI_Datatype type) {
    if (!type || type == MPI_DATATYPE_NULL) fail(Status::bad_type, "the datatype is null");
    if (const Datatype* layout = cache().find(type)) return *layout;
    if (combiner_of(type) == MPI_COMBINER_NAMED) {
        return cache().insert(type, decode_named(type), false);
    }
    if (!farside_datatype_is_committed(type)) {
        fail(Status::bad_type, "the datatype is not committed; call MPI_Type_commit on it first");
    }
    return cache().insert(type, decode(type), true);
}

}  // namespace farside::openmpi
