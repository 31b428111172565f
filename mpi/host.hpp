#pragma once

// The seams: what this folder needs beyond MPI's public interface. Each host defines these.

#include <mpi.h>

#include <functional>

#include "mca/host.hpp"

#pragma GCC visibility push(hidden)

namespace farside::mpi {
class Window;
}

namespace farside::mpi::host {

/// Gets ready for the engine, and from then on calls runtime::progress() from the MPI's own waits.
/// Fills in what the host knows of the job: its nodes and its threads.
void start(HostConfig& config);
/// The engine is gone.
void stop() noexcept;

/// Whether MPI may be called.
bool is_running() noexcept;
/// Whether MPI_COMM_WORLD may be used, which with only Sessions it may not.
bool has_world_model() noexcept;
/// Lends the group of all the job's ranks.
void with_world_group(const std::function<void(MPI_Group)>& use);
/// Has only this rank, and returns its errors. Throws if there is none.
MPI_Comm quiet_communicator();
/// The `btl` setting as the user or the site wrote it.
std::string btl_list();

// As farside::Host's.
void progress();
void on_crowding() noexcept;
HostRequest* create_request(Window& window);
void complete_request(HostRequest& request, Status status) noexcept;

/// The program's handle for `request`; for none, one that is complete.
MPI_Request hand_over(HostRequest* request);
/// For a request that the program will never get.
void discard(HostRequest& request) noexcept;
/// A complete request that may be handed out any number of times, or else MPI_REQUEST_NULL.
extern MPI_Request finished_request;

/// Runs the window's error handler for the call of that name, and returns the class.
int raise(MPI_Win win, int error_class, const char* call);

bool is_committed(MPI_Datatype type);
/// As MPI_Type_get_contents, but only lends the types, where that would copy each one's whole
/// description. Returns false if the host can't, or needn't.
bool lend_contents(MPI_Datatype type, std::span<int> integers, std::span<MPI_Aint> addresses,
                   std::span<MPI_Datatype> types);

}  // namespace farside::mpi::host

#pragma GCC visibility pop
