#include "mpi/datatype/cache.hpp"

#include <mutex>
#include <unordered_map>

#include "mpi/datatype/decode.hpp"
#include "mpi/host.hpp"

namespace farside::mpi {

constinit std::array<detail::LayoutSlot, detail::slot_count> detail::slots{};

namespace {

/// Owns the layouts that the slots point to, and those of types that found their slot taken.
/// An attribute on each derived type reports its end. MPI may do that from any thread, in the
/// middle of any call, so the mutex is never held across a call to MPI.
class Cache {
public:
    void start() {
        if (key_ == MPI_KEYVAL_INVALID &&
            PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &key_, this) != MPI_SUCCESS)
            fail(Status::no_memory, "cannot create an attribute key for datatypes");
    }

    void clear() noexcept {
        const std::scoped_lock lock(mutex_);
        for (const auto& [type, layout] : entries_) vacate(type);
        entries_ = Entries();
        key_ = MPI_KEYVAL_INVALID;  // a Session may start the MPI again
    }

    const Datatype* find(MPI_Datatype type) {
        const std::scoped_lock lock(mutex_);
        const auto found = entries_.find(type);
        return found == entries_.end() ? nullptr : found->second.get();
    }

    /// Of threads that decoded one type at once, the first to come here decides for all.
    const Datatype& insert(MPI_Datatype type, const Ref<const Datatype>& layout,
                           bool can_be_freed) {
        std::unique_lock lock(mutex_);
        const auto [position, is_first] = entries_.try_emplace(type, layout);
        const Datatype& kept = *position->second;
        if (!is_first) return kept;

        lock.unlock();
        const bool watched =
            !can_be_freed || PMPI_Type_set_attr(type, key_, nullptr) == MPI_SUCCESS;
        lock.lock();
        if (!watched) {
            entries_.erase(type);
            fail(Status::no_memory, "cannot set an attribute on a datatype");
        }
        if (detail::LayoutSlot& slot = detail::slot_of(type);
            !slot.layout.load(std::memory_order_relaxed)) {
            slot.layout.store(&kept, std::memory_order_relaxed);
            slot.owner.store(type, std::memory_order_release);
        }
        return kept;
    }

private:
    using Entries = std::unordered_map<MPI_Datatype, Ref<const Datatype>>;

    static void vacate(MPI_Datatype type) noexcept {
        detail::LayoutSlot& slot = detail::slot_of(type);
        if (slot.owner.load(std::memory_order_relaxed) != type) return;
        slot.owner.store({}, std::memory_order_relaxed);
        slot.layout.store(nullptr, std::memory_order_relaxed);
    }

    static int forget(MPI_Datatype type, int /*key*/, void* /*value*/, void* self) noexcept {
        auto& cache = *static_cast<Cache*>(self);
        const std::scoped_lock lock(cache.mutex_);
        if (const auto node = cache.entries_.extract(type)) vacate(type);
        return MPI_SUCCESS;
    }

    int key_ = MPI_KEYVAL_INVALID;
    std::mutex mutex_;
    Entries entries_;
};

/// Never destroyed: programs free types, and finalize, in their own exit handlers.
Cache& cache() {
    static Cache& instance = *new Cache;
    return instance;
}

}  // namespace

void start_datatypes() { cache().start(); }

void stop_datatypes() noexcept { cache().clear(); }

[[gnu::noinline]] const Datatype& detail::find_or_decode(MPI_Datatype type) {
    if (!type || type == MPI_DATATYPE_NULL) fail(Status::bad_type, "the datatype is null");
    if (const Datatype* layout = cache().find(type)) return *layout;
    if (is_named(type)) {
        return cache().insert(type, decode_named(type), false);
    }
    if (!host::is_committed(type)) {
        fail(Status::bad_type, "the datatype is not committed; call MPI_Type_commit on it first");
    }
    return cache().insert(type, decode(type), true);
}

}  // namespace farside::mpi
