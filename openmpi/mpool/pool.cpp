#include "openmpi/mpool/pool.h"

#include <algorithm>
#include <cstdlib>

#include "mpi/memory.hpp"
#include "mpi/parameters.hpp"
#include "opal/bytes.hpp"
#include "openmpi/parameters.hpp"

using namespace farside;

void farside_mpool_register_parameters() {
    openmpi::register_parameters(mpi::parameters::of_memory);
}

bool farside_mpool_is_available() {
    static const bool available = mpi::has_shared_memory(openmpi::btl_list());
    return available;
}

void* farside_mpool_allocate(size_t size, size_t alignment) {
    void* memory = mpi::allocate_shared(size, alignment);
    return memory || posix_memalign(&memory, std::max(alignment, cache_line), size) == 0 ? memory
                                                                                         : nullptr;
}

void farside_mpool_free(void* memory) {
    if (!mpi::free_shared(memory)) std::free(memory);
}
