#include "openmpi/roll_call.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "mca/osc.hpp"
#include "openmpi/errors.hpp"

namespace farside::openmpi {
namespace {

using Introduction = std::array<std::byte, osc::introduction_size>;

struct Answer {
    Introduction introduction;
    bool failed;
    bool complains;
};

}  // namespace

void RollCall::answer_without_engine() {
    const Introduction blank{};
    allgather(blank.data(), nullptr, blank.size());
}

void RollCall::allgather(const void* mine, void* all, std::size_t size) {
    if (std::exchange(taken_, true)) return communicator_.allgather(mine, all, size);

    const Answer answer{load<Introduction>(mine), !mine_.failure.empty(),
                        !mine_.complaints.empty()};
    std::vector<Answer> answers(communicator_.size());
    communicator_.allgather(&answer, answers.data(), sizeof answer);

    const auto first_who = [&](bool Answer::*says) {
        return std::find_if(answers.begin(), answers.end(), std::mem_fn(says)) - answers.begin();
    };
    if (first_who(&Answer::complains) == rank()) warn_once(mine_.complaints);
    if (const auto culprit = first_who(&Answer::failed); culprit != std::ssize(answers)) {
        if (culprit == rank()) warn_as_rank(concat("cannot make a window: ", mine_.failure));
        fail(Status::peer_failed, "the window could not be created at its rank ", culprit, ".");
    }
    auto* next = static_cast<Introduction*>(all);
    for (const Answer& each : answers) store(next++, each.introduction);
}

}  // namespace farside::openmpi
