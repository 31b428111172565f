#pragma once

#include <array>
#include <atomic>

#include "mpi/handle.hpp"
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

    /// Null if the handle is not one of ours.
    [[gnu::always_inline]] static Window* of(MPI_Win handle) noexcept {
        Window* window = at_hand(handle);
        return window ? window : find(handle);
    }
    /// The same, but null too for a window that found its slot taken.
    [[gnu::always_inline]] static Window* at_hand(MPI_Win handle) noexcept {
        const Slot& slot = slot_of(handle);
        return slot.owner.load(std::memory_order_acquire) == handle ? slot.window : nullptr;
    }
    /// of() finds it from enter() to leave(), which ends its life.
    void enter();
    void leave() noexcept;

    void translate(MPI_Group group, std::span<int> ranks) override;
    [[nodiscard]] MPI_Group group() const noexcept { return group_; }

    Attributes attributes;

private:
    struct Slot {
        std::atomic<MPI_Win> owner;
        Window* window;
    };
    static constexpr unsigned slot_bits = 14;  // pages that no window reaches cost nothing
    static std::array<Slot, std::size_t{1} << slot_bits> slots;

    static Slot& slot_of(MPI_Win handle) noexcept { return slots[mpi::hash_of(handle, slot_bits)]; }
    static Window* find(MPI_Win handle) noexcept;

    MPI_Group group_ = MPI_GROUP_NULL;
};

/// After MPI_Finalize.
void drop_leaked_windows() noexcept;

using InfoValue = std::array<char, MPI_MAX_INFO_VAL + 1>;
/// What `info` has for `key`, kept in `room`; null if nothing.
const char* look_up(MPI_Info info, const char* key, InfoValue& room) noexcept;

}  // namespace farside::pmpi
