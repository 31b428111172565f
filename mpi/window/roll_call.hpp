#pragma once

#include <mpi.h>

#include <cstdint>
#include <string>

#include "mca/host.hpp"

namespace farside::mpi {

/// What a rank found wrong with a new window before the engine saw it.
struct Findings {
    std::string failure;
    std::string complaints;  ///< about info values
};

/// The program's own communicator: making a window is a collective call on it, so further
/// collectives within that call match up without a duplicate.
///
/// It adds each rank's findings to the engine's first collective, so that sharing them costs no
/// other. The lowest rank with something to say speaks for the rest, and if any has failed, that
/// collective throws Error on all.
class RollCall final : public Communicator {
public:
    RollCall(MPI_Comm comm, const Findings& mine);

    /// Takes the engine's place in that collective, for a rank that has failed.
    void answer_without_engine();

    [[nodiscard]] int rank() const override { return rank_; }
    [[nodiscard]] int size() const override { return size_; }
    void allgather(const void* mine, void* all, std::size_t size) override;
    void allreduce_max(std::span<std::uint64_t> values) override;

private:
    MPI_Comm comm_;
    int rank_ = 0;
    int size_ = 0;
    const Findings& mine_;
    bool taken_ = false;
};

}  // namespace farside::mpi
