#pragma once

#include <mpi.h>

#include <cstdint>
#include <string>

#include "mca/host.hpp"

namespace farside::mpi {

/// Why Farside makes no window. All ranks agree on the class.
struct Refusal {
    int error_class = MPI_SUCCESS;  ///< stays so if the MPI is to serve the window
    std::string reason;             ///< at just one rank, once they have agreed
};

/// What a rank found wrong with a new window before the engine saw it.
struct LocalObjections {
    std::optional<Refusal> refusal;
    std::string complaints;  ///< about info values
};

/// The program's own communicator: making a window is a collective call on it, so further
/// collectives within that call match up without a duplicate.
///
/// It adds each rank's objections to the engine's first collective, so that sharing them costs no
/// other. The lowest rank with something to say speaks for the rest, and if any has a refusal, that
/// collective throws Refusal on all.
class CreationCheck final : public Communicator {
public:
    CreationCheck(MPI_Comm comm, const LocalObjections& mine);

    /// Takes the engine's place in that collective, for a rank that has a refusal.
    [[noreturn]] void answer_without_engine();

    [[nodiscard]] int rank() const override { return rank_; }
    [[nodiscard]] int size() const override { return size_; }
    void allgather(const void* mine, void* all, std::size_t size) override;
    void allreduce_max(std::span<std::uint64_t> values) override;

private:
    MPI_Comm comm_;
    int rank_ = 0;
    int size_ = 0;
    const LocalObjections& mine_;
    bool taken_ = false;
};

}  // namespace farside::mpi
