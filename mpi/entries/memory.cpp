#include "mpi/entries/memory.hpp"

#include <mutex>
#include <unordered_set>

#include "mca/port/owned_memory.hpp"
#include "mca/selection.hpp"
#include "mpi/entries/stock.hpp"
#include "mpi/errors.hpp"
#include "mpi/host.hpp"
#include "mpi/parameters.hpp"
#include "mpi/window/hints.hpp"
#include "opal/log.hpp"

namespace farside::mpi {
namespace {

/// Less is copied by any transfer.
constexpr std::size_t least_registered = 16U << 10U;

std::atomic<SharedMemory*> arena = nullptr;

/// Null unless the settings allow shared memory, and it can be had.
SharedMemory* load_arena() noexcept {
    static std::once_flag sought;
    std::call_once(sought, [&] {
        try {
            const mca::TransportPolicy policy = mca::transport_policy(host::btl_list());
            if (policy.shared_memory_allowed) arena = policy.shared_memory.load().shared_memory();
        } catch (const std::exception& error) {
            explain(Topic::osc, "MPI_Alloc_mem gives the MPI's own memory: ", error.what());
        }
    });
    return arena;
}

bool wants_shared_memory(MPI_Info info) {
    static const bool by_default = parameters::shared_alloc_mem.get();
    InfoValue room;
    for (const char* asks_for_other_memory : {"mpool_hints", "mpi_memory_alloc_kinds"}) {
        if (look_up(info, asks_for_other_memory, room)) return false;
    }
    const char* text = look_up(info, "farside_shared", room);
    const std::optional<bool> wanted = text ? mca::parse_flag(text) : by_default;
    if (!wanted) warn_once(ignoring("farside_shared", text, "give true or false"));
    return wanted.value_or(by_default);
}

void* allocate_shared(std::size_t size) {
    std::byte* block = load_arena() ? arena.load()->allocate_if_plentiful(size) : nullptr;
    if (!block) explain(Topic::osc, "MPI_Alloc_mem has no shared memory for ", size, " bytes");
    if (block && size > least_registered) attempt([&] { btl::owned_memory::add({block, size}); });
    return block;
}

/// What has come from the heap, for its alignment.
class AlignedBlocks {
public:
    /// Never destroyed: programs free memory in their exit handlers.
    static AlignedBlocks& instance() {
        static auto* const blocks = new AlignedBlocks;
        return *blocks;
    }
    static inline std::atomic<bool> any = false;

    void* allocate(std::size_t size, std::size_t alignment) {
        std::unique_ptr<void, decltype(&std::free)> block(
            std::aligned_alloc(alignment, round_up(size, alignment)), std::free);
        const std::lock_guard guard(mutex_);
        if (block) blocks_.insert(block.get());
        any = true;
        return block.release();
    }
    bool free(void* block) noexcept {
        const std::lock_guard guard(mutex_);
        if (blocks_.erase(block) == 0) return false;
        std::free(block);
        return true;
    }

private:
    std::mutex mutex_;
    std::unordered_set<void*> blocks_;
};

}  // namespace

int alloc_mem(MPI_Aint size, MPI_Info info, void* base) {
    const auto bytes = static_cast<std::size_t>(size);
    std::size_t alignment = 1;
    void* memory = nullptr;
    attempt([&] {
        if (!host::is_running() || size <= 0 || !base || !info) return;
        InfoValue room;
        const char* text = look_up(info, "mpi_minimum_memory_alignment", room);
        alignment = text ? parse_alignment(text).value_or(1) : 1;
        if (alignment <= cache_line && wants_shared_memory(info)) memory = allocate_shared(bytes);
    });
    if (!memory) {
        const int code = call_stock<"PMPI_Alloc_mem">(size, info, base);
        if (code != MPI_SUCCESS || alignment == 1 || load<std::uintptr_t>(base) % alignment == 0)
            return code;
        attempt([&] { memory = AlignedBlocks::instance().allocate(bytes, alignment); });
        if (!memory) return code;
        call_stock<"PMPI_Free_mem">(load<void*>(base));
    }
    store(base, memory);
    return MPI_SUCCESS;
}

int free_mem(void* base) {
    if (SharedMemory* owner = arena; owner && owner->locate(base, 1)) {
        btl::owned_memory::remove(base);
        owner->free(static_cast<std::byte*>(base));
        return MPI_SUCCESS;
    }
    if (AlignedBlocks::any && AlignedBlocks::instance().free(base)) return MPI_SUCCESS;
    return call_stock<"PMPI_Free_mem">(base);
}

}  // namespace farside::mpi
