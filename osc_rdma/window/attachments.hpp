#pragma once

#include <memory>
#include <vector>

#include "osc_rdma/window/members.hpp"
#include "osc_rdma/window/own_memory.hpp"

namespace farside::osc {

/// A dynamic window's memory that load and store can reach: this rank's Directory, and its views of
/// its neighbours'. Calls need the engine's lock.
class Attachments {
public:
    Attachments(const Members& members, OwnMemory& memory)
        : members_(members), memory_(memory), views_(members.dynamic() ? members.size() : 0) {}

    /// By rank, and null until find() has succeeded for it.
    [[nodiscard]] const std::unique_ptr<DirectoryView>* views() const noexcept {
        return views_.data();
    }

    /// Lists a region, if it is in the arena and there is room. Messages reach the others.
    void publish(Interval bounds) noexcept;
    void withdraw(std::int64_t start) noexcept;

    /// Where the start of `wanted` is mapped, if one listed region of the rank's holds it all.
    [[nodiscard, gnu::always_inline]] std::byte* find(int rank, Interval wanted) {
        const ControlBlock* control = views_.empty() ? nullptr : members_.control(rank);
        return control && control->has_directory.load() ? look_up(rank, wanted) : nullptr;
    }

private:
    std::byte* look_up(int rank, Interval wanted);

    const Members& members_;
    OwnMemory& memory_;
    std::vector<std::unique_ptr<DirectoryView>> views_;
    bool cannot_map_ = false;
};

}  // namespace farside::osc
