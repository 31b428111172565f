#pragma once

// MPI-4's Sessions, called by name because the back end's headers may be older than the MPI.

#include <functional>

#include "opal/api.hpp"
#include "pmpi/host/life.hpp"

namespace farside::pmpi {

bool has_thread_multiple(Session session);
/// The caller frees it.
MPI_Group group_of(Session session, const char* process_set);
/// Collective over the job.
void with_world_communicator(Session session, const std::function<void(MPI_Comm)>& use);

/// A Session with a communicator of just this rank, which returns its errors.
class OwnSession : NonMovable {
public:
    /// Throws if the MPI refuses.
    explicit OwnSession(bool has_threads);
    ~OwnSession();

    [[nodiscard]] MPI_Comm communicator() const noexcept { return communicator_; }
    void free_communicator() noexcept;

private:
    Session session_{};
    MPI_Comm communicator_ = MPI_COMM_NULL;
};

}  // namespace farside::pmpi
