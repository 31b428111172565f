#include "openmpi/mpool.h"

#include <algorithm>
#include <cstdlib>

#include "mca/selection.hpp"
#include "opal/log.hpp"
#include "openmpi/mpool_parameters.hpp"
#include "openmpi/parameters.hpp"

namespace farside::openmpi {
namespace {

SharedMemory* load_arena() noexcept try {
    if (!mpool_parameters::enable.get()) return nullptr;
    const mca::TransportPolicy policy = mca::transport_policy(btl_list());
    return policy.shared_memory_allowed ? policy.shared_memory.load().shared_memory() : nullptr;
} catch (const std::exception& error) {
    explain(Topic::osc, "MPI_Alloc_mem uses the heap: ", error.what());
    return nullptr;
}

SharedMemory* arena() noexcept {
    static SharedMemory* const loaded = load_arena();
    return loaded;
}

void* allocate_shared(std::size_t size) noexcept try {
    std::byte* block = arena()->allocate_if_plentiful(size);
    if (!block) {
        explain(Topic::osc, "MPI_Alloc_mem takes ", size,
                " bytes from the heap, since shared memory is scarce");
    }
    return block;
} catch (const std::exception&) {
    return nullptr;
}

}  // namespace
}  // namespace farside::openmpi

using namespace farside::openmpi;

void farside_mpool_register_parameters() { register_parameters(mpool_parameters::all); }

void farside_mpool_check_parameters() {
    farside::openmpi::warn_of_unknown_parameters("mpool_farside_", mpool_parameters::all);
}

bool farside_mpool_is_available() { return arena() != nullptr; }

void* farside_mpool_allocate(size_t size, size_t alignment) {
    void* memory = alignment <= farside::cache_line ? allocate_shared(size) : nullptr;
    if (memory) return memory;
    const int error = posix_memalign(&memory, std::max(alignment, farside::cache_line), size);
    return error == 0 ? memory : nullptr;
}

void farside_mpool_free(void* memory) {
    if (arena()->locate(memory, 1)) {
        arena()->free(static_cast<std::byte*>(memory));
    } else {
        std::free(memory);
    }
}
