#pragma once

#include <mpi.h>

#include <climits>
#include <stdexcept>

#include "mca/host.hpp"
#include "openmpi/internals.h"

namespace farside::openmpi {

/// The program's own communicator. Making a window is a collective call on it, so further
/// collectives within that call match up without a duplicate.
class ProgramCommunicator final : public Communicator {
public:
    explicit ProgramCommunicator(MPI_Comm comm) : comm_(comm) {}

    [[nodiscard]] int rank() const override {
        return farside_group_rank(farside_comm_group(comm_));
    }
    [[nodiscard]] int size() const override {
        return farside_group_size(farside_comm_group(comm_));
    }
    void allgather(const void* mine, void* all, std::size_t size) override {
        if (size > 0) check(farside_allgather(comm_, mine, all, as_count(size)));
    }
    void allreduce_max(std::span<std::uint64_t> values) override {
        if (values.empty()) return;
        check(farside_allreduce_max(comm_, values.data(), as_count(values.size())));
    }
    void barrier() {
        std::uint64_t nothing = 0;
        allreduce_max({&nothing, 1});
    }

private:
    // These throw no Error, which from the engine means that the user has been told already.
    static int as_count(std::size_t count) {
        if (count > INT_MAX) throw std::length_error("a collective for a window is too large");
        return static_cast<int>(count);
    }
    static void check(bool succeeded) {
        if (!succeeded)
            throw std::runtime_error("a collective on the window's communicator failed");
    }

    MPI_Comm comm_;
};

}  // namespace farside::openmpi
