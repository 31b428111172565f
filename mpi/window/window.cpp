#include "mpi/window/window.hpp"

#include "mpi/errors.hpp"
#include "mpi/report/watching.hpp"
#include "mpi/runtime.hpp"
#include "mpi/window/roll_call.hpp"
#include "opal/log.hpp"

namespace farside::mpi {

osc::Flavor flavor_of(int mpi_flavor) noexcept {
    switch (mpi_flavor) {
        case MPI_WIN_FLAVOR_CREATE: return osc::Flavor::create;
        case MPI_WIN_FLAVOR_ALLOCATE: return osc::Flavor::allocate;
        case MPI_WIN_FLAVOR_SHARED: return osc::Flavor::shared;
        default: return osc::Flavor::dynamic;
    }
}

void check_extent(const void* base, std::size_t size) {
    if (size > PTRDIFF_MAX)
        refuse(MPI_ERR_SIZE, "the size ", static_cast<std::ptrdiff_t>(size), " is negative");
    if (size > UINTPTR_MAX - reinterpret_cast<std::uintptr_t>(base)) {
        refuse(MPI_ERR_SIZE, size, " bytes from that base run past the end of the address space");
    }
}

Ref<Window> Window::create(MPI_Comm comm, osc::WindowConfig config, const Hints::Lookup& info,
                           const Maker& make) {
    osc::Module* module = nullptr;
    Ref<Window> window;
    Findings findings;
    try {
        check_extent(config.base, config.size);
        if (const auto unit = static_cast<int>(config.displacement_unit); unit <= 0) {
            refuse(MPI_ERR_DISP, "the displacement unit is ", unit, ", and must be positive");
        }
        module = &runtime::start();
        window = make(Hints(info, findings.complaints));
    } catch (const std::exception& error) {
        findings.failure = error.what();
    }

    try {
        RollCall roll_call(comm, findings);
        if (window) {
            config.noncontiguous = window->hints_.noncontiguous();
            config.single_intrinsic = window->hints_.single_intrinsic();
            config.handle = window.get();
            config.takes_notes = watching::checks();
            window->engine_ = module->create_window(roll_call, config);
            if (insight::Module* watcher = watching::module())
                window->engine_ = watcher->watch(window->engine_, config.flavor);
            window->direct_ = &window->engine_->direct_path();
            window->flavor_ = config.flavor;
            return window;
        }
        roll_call.answer_without_engine();
    } catch (const Error& error) {
        explain(Topic::osc, error.what());  // one rank has told the user
    }
    PMPI_Barrier(comm);  // or a rank might abort the job before the reason is out
    return {};
}

std::string Window::name() const {
    std::array<char, MPI_MAX_OBJECT_NAME + 1> text{};
    int length = 0;
    PMPI_Win_get_name(handle_, text.data(), &length);
    return text.data();
}

void Window::close() {
    // The other ranks won't take part again, even after a close that failed.
    if (closed_) return;
    try {
        engine_->close();
        closed_ = true;
    } catch (const std::exception& error) {
        const auto* ours = dynamic_cast<const Error*>(&error);
        closed_ = !ours || ours->status() != Status::wrong_epoch;
        throw;
    }
}

bool Window::take_hint(std::string_view key, std::string_view value) {
    const std::optional<std::string> complaint = hints_.change(key, value);
    if (complaint) warn_once(*complaint);
    no_locks_ = hints_.no_locks();
    return !complaint;
}

}  // namespace farside::mpi
