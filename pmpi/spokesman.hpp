#pragma once

#include <cstdlib>
#include <string>

#include "mca/settings.hpp"
#include "opal/log.hpp"

namespace farside::pmpi {

/// Says `message` once for the job. MPI need not be running: the launcher tells who is rank 0.
inline void tell_user(const std::string& message) {
    for (const char* name : {"PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"}) {
        const char* rank = std::getenv(name);
        if (rank && std::string_view(rank) != "0") return;
        if (rank) break;
    }
    mca::warn_once(message);
}

}  // namespace farside::pmpi
