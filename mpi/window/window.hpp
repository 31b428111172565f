#pragma once

#include <functional>

#include "mca/osc.hpp"
#include "mpi/host.hpp"
#include "mpi/window/eager_gets.hpp"
#include "mpi/window/hints.hpp"

namespace farside::mpi {

/// One of Farside's windows: the engine's, and what the engine has no need to know. Each host
/// derives its own.
class Window : public Object {
    OBJ_CLASS(Window, Object);

public:
    using Maker = std::function<Ref<Window>(Hints hints)>;

    /// Alike on all ranks. With neither a window nor an error, the MPI is to serve the call.
    struct Outcome {
        Ref<Window> window;
        int error_class = MPI_SUCCESS;
    };
    /// Collective. Enters the window in the table, or else tells the user why there is none.
    static Outcome create(MPI_Comm comm, osc::WindowConfig config, const Hints::Lookup& info,
                          const Maker& make) noexcept;

    [[nodiscard]] MPI_Win handle() const noexcept { return handle_; }
    /// From MPI_Win_set_name; empty if there is none.
    [[nodiscard]] std::string name() const;
    /// Whether its error handler ends the job.
    [[nodiscard]] bool has_fatal_errors() const noexcept;
    /// Those two answer as they do now, even once the handle has been freed.
    void outlive_handle();
    [[nodiscard]] osc::Window& engine() const noexcept { return *engine_; }
    [[nodiscard]] osc::DirectPath& direct() const noexcept { return *direct_; }
    [[nodiscard]] osc::Flavor flavor() const noexcept { return flavor_; }
    [[nodiscard]] const EagerGets& eager_gets() const noexcept { return eager_gets_; }

    [[nodiscard]] const Hints& hints() const noexcept { return hints_; }
    /// The engine isn't told of this hint, because MPI_Win_set_info may take it back.
    [[nodiscard]] bool no_locks() const noexcept { return no_locks_; }
    /// As MPI_Win_set_info, for one key. Warns of a value that it doesn't take.
    bool take_hint(std::string_view key, std::string_view value);

    [[nodiscard]] virtual MPI_Group group() const noexcept = 0;
    /// Gives the rank here of each member of `group`, or MPI_UNDEFINED.
    virtual void translate(MPI_Group group, std::span<int> ranks) = 0;

    /// The collective part of MPI_Win_free. If it throws, the window outlives that call.
    void close();

protected:
    Window(MPI_Win handle, Hints hints)
        : handle_(handle), no_locks_(hints.no_locks()), hints_(std::move(hints)) {}
    /// For a destructor that has more to do after it. Completes the window's requests.
    void drop_engine() noexcept { engine_ = {}; }

private:
    void start(osc::Module& module, Communicator& communicator, osc::WindowConfig config);

    osc::DirectPath* direct_ = nullptr;
    Ref<osc::Window> engine_;
    MPI_Win handle_;
    osc::Flavor flavor_ = osc::Flavor::create;
    EagerGets eager_gets_;
    bool no_locks_;
    bool closed_ = false;
    bool had_fatal_errors_ = false;
    std::optional<std::string> last_name_;
    Hints hints_;
};

osc::Flavor flavor_of(int mpi_flavor) noexcept;

/// Refuses memory that can't be. A negative MPI_Aint arrives as a huge size.
void check_extent(const void* base, std::size_t size);

}  // namespace farside::mpi
