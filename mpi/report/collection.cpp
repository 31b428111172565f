#include "mpi/report/collection.hpp"

#include <mpi.h>

#include "mpi/errors.hpp"
#include "opal/log.hpp"

namespace farside::mpi {
namespace {

std::string receive_piece(int rank, MPI_Comm comm) {
    MPI_Status status;
    int size = 0;
    PMPI_Probe(rank, 0, comm, &status);
    PMPI_Get_count(&status, MPI_BYTE, &size);
    std::string piece(size, '\0');
    PMPI_Recv(piece.data(), size, MPI_BYTE, rank, 0, comm, MPI_STATUS_IGNORE);
    return piece;
}

}  // namespace

void collect(MPI_Comm world, const std::function<std::string()>& produce,
             const std::function<void(int rank, std::string_view piece)>& consume) {
    const auto next_piece = [&] {
        std::string piece;
        attempt([&] { piece = produce(); });
        return piece;
    };
    // The program may have left a receive of its own open.
    MPI_Comm comm = MPI_COMM_NULL;
    if (PMPI_Comm_dup(world, &comm) != MPI_SUCCESS)
        fail(Status::transport_failed, "there is no report or trace: gathering it failed");
    int ranks = 0;
    PMPI_Comm_size(comm, &ranks);
    for (int rank = 0; world_rank() == 0 && rank < ranks; ++rank) {
        if (rank != 0) PMPI_Send(nullptr, 0, MPI_BYTE, rank, 0, comm);  // its turn
        for (std::string piece;
             !(piece = rank == 0 ? next_piece() : receive_piece(rank, comm)).empty();)
            attempt([&] { consume(rank, piece); });
    }
    if (world_rank() != 0) {
        PMPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
        for (bool more = true; more;) {
            const std::string piece = next_piece();
            more = !piece.empty();
            PMPI_Ssend(piece.data(), static_cast<int>(piece.size()), MPI_BYTE, 0, 0, comm);
        }
    }
    PMPI_Comm_free(&comm);
}

}  // namespace farside::mpi
