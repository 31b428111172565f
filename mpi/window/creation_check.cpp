#include "mpi/window/creation_check.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "mca/osc.hpp"
#include "mpi/errors.hpp"

namespace farside::mpi {
namespace {

using Introduction = std::array<std::byte, osc::introduction_size>;

struct Answer {
    Introduction introduction;
    int error_class;
    bool refuses;
    bool complains;
};

void check(int code) {
    if (code != MPI_SUCCESS)
        throw std::runtime_error("a collective on the window's communicator failed");
}

void gather(const void* mine, void* all, std::size_t size, MPI_Comm comm) {
    const int count = static_cast<int>(size);
    check(std::cmp_equal(count, size)
              ? PMPI_Allgather(mine, count, MPI_BYTE, all, count, MPI_BYTE, comm)
              : MPI_ERR_COUNT);
}

}  // namespace

CreationCheck::CreationCheck(MPI_Comm comm, const LocalObjections& mine)
    : comm_(comm), mine_(mine) {
    check(PMPI_Comm_rank(comm, &rank_));
    check(PMPI_Comm_size(comm, &size_));
}

void CreationCheck::allreduce_max(std::span<std::uint64_t> values) {
    check(PMPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_UINT64_T,
                         MPI_MAX, comm_));
}

void CreationCheck::answer_without_engine() {
    const Introduction blank{};
    allgather(blank.data(), nullptr, blank.size());
    std::terminate();  // it has thrown this rank's refusal, or a lower one's
}

void CreationCheck::allgather(const void* mine, void* all, std::size_t size) {
    if (std::exchange(taken_, true)) return gather(mine, all, size, comm_);

    const Answer answer{load<Introduction>(mine),
                        mine_.refusal ? mine_.refusal->error_class : MPI_SUCCESS,
                        mine_.refusal.has_value(), !mine_.complaints.empty()};
    std::vector<Answer> answers(size_);
    gather(&answer, answers.data(), sizeof answer, comm_);

    const auto first_who = [&](bool Answer::*says) {
        return std::find_if(answers.begin(), answers.end(), std::mem_fn(says)) - answers.begin();
    };
    if (first_who(&Answer::complains) == rank()) warn_once(mine_.complaints);
    if (const auto culprit = first_who(&Answer::refuses); culprit != std::ssize(answers))
        throw Refusal{answers[culprit].error_class, culprit == rank() ? mine_.refusal->reason : ""};
    auto* next = static_cast<Introduction*>(all);
    for (const Answer& each : answers) store(next++, each.introduction);
}

}  // namespace farside::mpi
