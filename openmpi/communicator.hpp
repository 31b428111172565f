#pragma once

#include <mpi.h>

#include <climits>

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

private:
    static int as_count(std::size_t count) {
        if (count > INT_MAX) fail(Status::unsupported, "a collective of ", count, " is too large");
        return static_cast<int>(count);
    }
    static void check(bool succeeded) {
        if (!succeeded) {
            fail(Status::transport_failed, "a collective on the window's communicator failed");
        }
    }

    MPI_Comm comm_;
};

}  // namespace farside::openmpi
