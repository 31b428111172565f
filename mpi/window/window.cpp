#include "mpi/window/window.hpp"

#include "mpi/errors.hpp"
#include "mpi/parameters.hpp"
#include "mpi/report/watching.hpp"
#include "mpi/runtime.hpp"
#include "mpi/window/creation_check.hpp"
#include "mpi/window/memory_kinds.hpp"
#include "mpi/window/missing_ranks.hpp"
#include "mpi/window/table.hpp"
#include "opal/log.hpp"

namespace farside::mpi {
namespace {

/// Collective. Ranks that have host names of their own may still share a node.
bool mpi_sees_one_node(MPI_Comm comm) {
    MPI_Comm node = MPI_COMM_NULL;
    int here = 0;
    int all = 0;
    if (PMPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node) != MPI_SUCCESS)
        return false;
    PMPI_Comm_size(node, &here);
    PMPI_Comm_size(comm, &all);
    PMPI_Comm_free(&node);
    return here == all;
}

Refusal refusal_for(const osc::CreationError& error, MPI_Comm comm) {
    const bool is_final =
        error.is_final || (error.status() == Status::not_shared && !mpi_sees_one_node(comm));
    return {is_final ? error_class(error.status()) : MPI_SUCCESS,
            error.is_culprit ? error.what() : ""};
}

/// Collective. Tells the user, and returns the class of the error, if it is one.
int act_on(const Refusal& refusal, MPI_Comm comm) {
    static const bool is_required = mca::parameters::require.get();
    const bool stands_aside = refusal.error_class == MPI_SUCCESS;
    std::string reason = refusal.reason;
    if (stands_aside) std::ranges::replace(reason, '\n', ' ');
    if (stands_aside && !is_required) {
        if (!reason.empty()) warn_once("the MPI's own stack serves a window, because " + reason);
        return MPI_SUCCESS;
    }
    runtime::count_error();
    if (!reason.empty()) {
        warn_as_rank(concat(stands_aside ? "Farside is required, and can't serve a window, because "
                                         : "cannot make a window: ",
                            reason));
    }
    PMPI_Barrier(comm);  // or a rank might end the job before the reason is out
    if (stands_aside) PMPI_Abort(comm, EXIT_FAILURE);
    return refusal.error_class;
}

void check_flavor_is_wanted(osc::Flavor flavor) {
    static const std::vector<std::string>& left =
        *new auto(mca::parse_list(lower_case(parameters::leave_to_mpi.get())));
    const std::string_view name = parameters::flavor_names.at(static_cast<std::size_t>(flavor));
    if (std::ranges::count(left, name) != 0)
        fail(Status::unsupported, parameters::leave_to_mpi.name, " has \"", name, "\".");
}

}  // namespace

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

Window::Outcome Window::create(MPI_Comm comm, osc::WindowConfig config, const Hints::Lookup& info,
                               const Maker& make) noexcept try {
    await_all_ranks(comm);
    osc::Module* module = nullptr;
    Ref<Window> window;
    LocalObjections objections;
    try {
        check_extent(config.base, config.size);
        if (const auto unit = static_cast<int>(config.displacement_unit); unit <= 0) {
            refuse(MPI_ERR_DISP, "the displacement unit is ", unit, ", and must be positive");
        }
        check_flavor_is_wanted(config.flavor);
        Hints hints(info, comm, objections.complaints);
        config.mpi_has_gpu_rdma = check_for_gpus(config, hints.asserted_kinds());
        module = &runtime::start();
        window = make(std::move(hints));
    } catch (const Misuse& misuse) {
        objections.refusal = {misuse.error_class(), misuse.what()};
    } catch (const std::exception& error) {
        objections.refusal = {MPI_SUCCESS, error.what()};
    }

    Refusal refusal;
    try {
        CreationCheck check(comm, objections);
        if (!window) check.answer_without_engine();
        window->start(*module, check, config);
        return {std::move(window)};
    } catch (const Refusal& agreed) {
        refusal = agreed;
    } catch (const osc::CreationError& error) {
        refusal = refusal_for(error, comm);
    }
    window = {};
    return {{}, act_on(refusal, comm)};
} catch (const std::exception& error) {
    warn_as_rank(error.what());
    return {{}, MPI_ERR_WIN};
}

void Window::start(osc::Module& module, Communicator& communicator, osc::WindowConfig config) {
    config.alignment = hints_.alignment();
    config.noncontiguous = hints_.noncontiguous();
    config.single_intrinsic = hints_.single_intrinsic();
    config.host_buffers = asserts_host_memory(hints_.asserted_kinds());
    config.handle = this;
    config.takes_notes = watching::checks();
    engine_ = module.create_window(communicator, config);
    if (insight::Module* watcher = watching::module())
        engine_ = watcher->watch(engine_, config.flavor);
    direct_ = &engine_->direct_path();
    flavor_ = config.flavor;
    window_table::add(*this);
}

std::string Window::name() const {
    if (last_name_) return *last_name_;
    std::array<char, MPI_MAX_OBJECT_NAME + 1> text{};
    int length = 0;
    PMPI_Win_get_name(handle_, text.data(), &length);
    return text.data();
}

bool Window::has_fatal_errors() const noexcept {
    if (last_name_) return had_fatal_errors_;
    MPI_Errhandler handler = MPI_ERRORS_ARE_FATAL;
    if (PMPI_Win_get_errhandler(handle_, &handler) != MPI_SUCCESS) return true;
    bool aborts = handler == MPI_ERRORS_ARE_FATAL;
#ifdef MPI_ERRORS_ABORT
    aborts = aborts || handler == MPI_ERRORS_ABORT;
#endif
    PMPI_Errhandler_free(&handler);
    return aborts;
}

void Window::outlive_handle() {
    had_fatal_errors_ = has_fatal_errors();
    last_name_ = name();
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
