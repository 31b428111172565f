#include "openmpi/window.hpp"

#include "opal/log.hpp"
#include "openmpi/communicator.hpp"
#include "openmpi/engine.hpp"
#include "openmpi/entries.h"
#include "openmpi/errors.hpp"
#include "openmpi/roll_call.hpp"

namespace farside::openmpi {
namespace {

/// A negative MPI_Aint arrives as a huge size.
void check_extent(const void* base, std::size_t size) {
    if (size > PTRDIFF_MAX) {
        refuse(MPI_ERR_SIZE, "the size ", static_cast<std::ptrdiff_t>(size), " is negative");
    }
    if (size > UINTPTR_MAX - reinterpret_cast<std::uintptr_t>(base)) {
        refuse(MPI_ERR_SIZE, size, " bytes from that base run past the end of the address space");
    }
}

osc::Flavor flavor_of(int mpi_flavor) {
    switch (mpi_flavor) {
        case MPI_WIN_FLAVOR_CREATE: return osc::Flavor::create;
        case MPI_WIN_FLAVOR_ALLOCATE: return osc::Flavor::allocate;
        case MPI_WIN_FLAVOR_SHARED: return osc::Flavor::shared;
        default: return osc::Flavor::dynamic;
    }
}

/// What one rank can do towards a window alone.
struct Preparation {
    osc::Module* module = nullptr;
    Ref<Window> window;  ///< null after a failure
    Findings findings;
};

Preparation prepare(MPI_Win win, const osc::WindowConfig& config, opal_info_t* info) {
    Preparation preparation;
    try {
        check_extent(config.base, config.size);
        if (const auto unit = static_cast<int>(config.displacement_unit); unit <= 0) {
            refuse(MPI_ERR_DISP, "the displacement unit is ", unit, ", and must be positive");
        }
        preparation.module = &engine::start();
        Hints::declare();
        preparation.window = make<Window>(win, Hints(info, preparation.findings.complaints));
    } catch (const std::exception& error) {
        preparation.findings.failure = error.what();
    }
    return preparation;
}

/// Collective. Null on all ranks or on none, and then the user has been told why.
Ref<Window> create(MPI_Win win, MPI_Comm comm, const osc::WindowConfig& config, opal_info_t* info) {
    ProgramCommunicator communicator(comm);
    Preparation preparation = prepare(win, config, info);
    try {
        RollCall roll_call(communicator, preparation.findings);
        if (preparation.window) {
            preparation.window->open(*preparation.module, roll_call, config);
            return std::move(preparation.window);
        }
        roll_call.answer_without_engine();
    } catch (const Error& error) {
        explain(Topic::osc, error.what());  // one rank has told the user
    }
    communicator.barrier();  // or a rank might abort the job before the reason is out
    return {};
}

}  // namespace

Window::Window(MPI_Win win, Hints hints)
    : win_(win),
      hints_(std::move(hints)),
      ranks_(farside_window_group(win)),
      requests_{win},
      head_(farside_module_install(win)),
      no_locks_(hints_.no_locks()) {
    if (!head_) throw std::bad_alloc();
    head_->window = this;
    hints_.publish(win);
}

Window::~Window() {
    recover();
    engine_window_ = {};
    engine::requests().orphan(requests_);
    farside_module_remove(win_);
}

void Window::open(osc::Module& module, Communicator& communicator, osc::WindowConfig config) {
    config.noncontiguous = hints_.noncontiguous();
    config.single_intrinsic = hints_.single_intrinsic();
    config.handle = &requests_;
    engine_window_ = module.create_window(communicator, config);
    head_->engine_window = engine_window_.get();
    head_->fast_path = &engine_window_->fast_path();
}

void Window::close() {
    recover();
    // The other ranks won't take part again after a close that failed, nor for a leaked window.
    if (closed_ || farside_program_is_over()) return;
    try {
        engine_window_->close();
    } catch (const std::exception& error) {
        const auto* ours = dynamic_cast<const Error*>(&error);
        closed_ = !ours || ours->status() != Status::wrong_epoch;
        fortran_handle_ = farside_window_survive_free(win_);
        throw;
    }
}

bool Window::take_hint(std::string_view key, std::string_view value) {
    if (const std::optional<std::string> complaint = hints_.change(key, value)) {
        warn_once(*complaint);
        return false;
    }
    no_locks_ = hints_.no_locks();
    return true;
}

}  // namespace farside::openmpi

using namespace farside;
using namespace farside::openmpi;

int farside_window_create(MPI_Win win, void** base, size_t size, int displacement_unit,
                          MPI_Comm comm, opal_info_t* info, int flavor) try {
    osc::WindowConfig config{.flavor = flavor_of(flavor),
                             .size = size,
                             .displacement_unit = static_cast<std::uint32_t>(displacement_unit)};
    if (config.flavor == osc::Flavor::create) config.base = *base;

    Ref<Window> window = create(win, comm, config, info);
    if (!window) return MPI_ERR_WIN;
    if (config.flavor == osc::Flavor::allocate || config.flavor == osc::Flavor::shared) {
        *base = engine_window(win).local_segment().base;
    }
    static_cast<void>(window.detach());  // Open MPI's until farside_window_free()
    return MPI_SUCCESS;
} catch (const std::exception& error) {
    warn_as_rank(error.what());
    return MPI_ERR_WIN;
}

int farside_window_free(MPI_Win win) {
    return guarded(win, [&] {
        Window& window = Window::of(win);
        window.close();
        window.release();
    });
}

int farside_attach(MPI_Win win, void* base, size_t size) {
    return guarded(win, [&] {
        check_extent(base, size);
        engine_window(win).attach(base, size);
    });
}

int farside_detach(MPI_Win win, const void* base) {
    return guarded(win, [&] { engine_window(win).detach(base); });
}

int farside_shared_query(MPI_Win win, int rank, size_t* size, int* displacement_unit, void* base) {
    *size = 0;  // the binding copies it out even after an error
    return guarded(win, [&] {
        const osc::Segment segment = engine_window(win).shared_query(
            rank == MPI_PROC_NULL ? std::nullopt : std::optional(rank));
        *size = segment.size;
        *displacement_unit = static_cast<int>(segment.displacement_unit);
        *static_cast<void**>(base) = segment.base;
    });
}

bool farside_window_takes_hint(MPI_Win win, const char* key, const char* value) try {
    return Window::of(win).take_hint(key, value);
} catch (const std::exception& error) {
    warn_as_rank(error.what());
    return false;
}
