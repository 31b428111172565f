#pragma once

#include <cstdint>
#include <string>

#include "mca/host.hpp"

namespace farside::openmpi {

/// What a rank found wrong with a new window before the engine saw it.
struct Findings {
    std::string failure;
    std::string complaints;  ///< about info values
};

/// A communicator that adds each rank's findings to the engine's first collective, so that sharing
/// them costs no other. The lowest rank with something to say speaks for the rest, and if any has
/// failed, that collective throws Error on all.
class RollCall final : public Communicator {
public:
    RollCall(Communicator& communicator, const Findings& mine) noexcept
        : communicator_(communicator), mine_(mine) {}

    /// Takes the engine's place in that collective, for a rank that has failed.
    void answer_without_engine();

    [[nodiscard]] int rank() const override { return communicator_.rank(); }
    [[nodiscard]] int size() const override { return communicator_.size(); }
    void allgather(const void* mine, void* all, std::size_t size) override;
    void allreduce_max(std::span<std::uint64_t> values) override {
        communicator_.allreduce_max(values);
    }

private:
    Communicator& communicator_;
    const Findings& mine_;
    bool taken_ = false;
};

}  // namespace farside::openmpi
