#pragma once

// The seams: what this folder needs beyond MPI's public interface. Each host defines these.

#include <mpi.h>

#include "mca/host.hpp"

#pragma GCC visibility push(hidden)

namespace farside::mpi {
class Window;
}

namespace farside::mpi::host {

/// Gets ready for the engine, and from then on calls runtime::progress() from the MPI's own waits.
/// Fills in what the host knows of the job: its nodes, its threads and its transports.
void start(HostConfig& config);
/// The engine is gone.
void stop() noexcept;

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

/// Null if it isn't one of Farside's.
Window* find_window(MPI_Win handle) noexcept;
/// Whether the host itself raises the errors that our calls return.
extern const bool raises_errors;

bool is_committed(MPI_Datatype type);
/// As MPI_Type_get_contents, but only lends the types, where that would copy each one's whole
/// description. Returns false if the host can't, or needn't.
bool lend_contents(MPI_Datatype type, std::span<int> integers, std::span<MPI_Aint> addresses,
                   std::span<MPI_Datatype> types);

}  // namespace farside::mpi::host

#pragma GCC visibility pop
