#include "mpi/memory.hpp"

#include <mutex>

#include "mca/port/owned_memory.hpp"
#include "mca/selection.hpp"
#include "mpi/parameters.hpp"
#include "opal/log.hpp"

namespace farside::mpi {
namespace {

/// Less is copied by any transfer.
constexpr std::size_t least_lasting = 16U << 10U;

std::atomic<SharedMemory*> arena = nullptr;

}  // namespace

bool has_shared_memory(std::string_view btl_list) noexcept {
    static std::once_flag sought;
    std::call_once(sought, [&] {
        try {
            if (!parameters::shared_alloc_mem.get()) return;
            const mca::TransportPolicy policy = mca::transport_policy(btl_list);
            if (policy.shared_memory_allowed) arena = policy.shared_memory.load().shared_memory();
        } catch (const std::exception& error) {
            explain(Topic::osc, "MPI_Alloc_mem uses the heap: ", error.what());
        }
    });
    return arena != nullptr;
}

void* allocate_shared(std::size_t size, std::size_t alignment) noexcept try {
    if (alignment > cache_line) return nullptr;
    std::byte* block = arena.load()->allocate_if_plentiful(size);
    if (!block)
        explain(Topic::osc, "MPI_Alloc_mem takes ", size,
                " bytes from the heap, since shared memory is scarce");
    if (block && size > least_lasting) attempt([&] { btl::owned_memory::add({block, size}); });
    return block;
} catch (const std::exception&) {
    return nullptr;
}

bool free_shared(void* memory) noexcept {
    SharedMemory* owner = arena;
    if (!owner || !owner->locate(memory, 1)) return false;
    btl::owned_memory::remove(memory);
    owner->free(static_cast<std::byte*>(memory));
    return true;
}

}  // namespace farside::mpi
