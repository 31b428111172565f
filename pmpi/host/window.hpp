#pragma once

#include "mpi/window/window.hpp"

namespace farside::pmpi {

/// One of Farside's windows, behind a shadow, with what the shadow would get wrong.
class Window final : public mpi::Window {
    OBJ_CLASS(Window, mpi::Window);

public:
    /// MPI's five predefined ones.
    struct Attributes {
        void* base = nullptr;
        MPI_Aint size = 0;
        int displacement_unit = 1;
        int flavor = MPI_WIN_FLAVOR_DYNAMIC;
        int model = MPI_WIN_UNIFIED;
    };

    Window(MPI_Win shadow, MPI_Comm comm, mpi::Hints hints);
    ~Window() override;

    void translate(MPI_Group group, std::span<int> ranks) override;
    [[nodiscard]] MPI_Group group() const noexcept override { return group_; }

    Attributes attributes;

private:
    MPI_Group group_ = MPI_GROUP_NULL;
};

}  // namespace farside::pmpi
