#pragma once

#include <mpi.h>

#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>

#include "mca/host.hpp"
#include "mca/inspection.hpp"
#include "opal/error.hpp"

namespace farside::mpi {

class Window;

/// A wrong argument that the engine never sees.
class Misuse : public std::runtime_error {
public:
    Misuse(int error_class, const std::string& message)
        : runtime_error(message), error_class_(error_class) {}

    [[nodiscard]] int error_class() const noexcept { return error_class_; }

private:
    int error_class_;
};

template <class... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(int error_class, Pieces... pieces) {
    throw Misuse(error_class, concat(pieces...));
}

/// Refuses a null address for a call's output.
inline void require(const void* output, const char* name) {
    if (!output) refuse(MPI_ERR_ARG, "the ", name, "'s address is null");
}

int error_class(Status status) noexcept;

/// For the host, as soon as MPI is running.
void note_world_group(MPI_Group world) noexcept;
// In the job.
int world_rank() noexcept;
int world_size() noexcept;

/// For a host's quiet_communicator(), in the World model.
MPI_Comm make_quiet_communicator();

/// Writes a message that begins with this rank and its node, and gives the launcher a moment to
/// take it, since the job may end next.
void warn_as_rank(std::string_view message) noexcept;
/// Writes one without waiting, unless it has been said: programs make windows by the thousand, all
/// with the same info.
void warn_once(const std::string& message);

using osc::Call;

/// An MPI names only an error's class, so this gives the cause: always if the window's handler is
/// the fatal one or the user asked for verbosity, and otherwise the first few times. Without a
/// call, a request has failed.
void explain_error(const Window& window, std::string_view cause,
                   std::optional<Call> call = {}) noexcept;

/// As Host's. A serious slip is tolerated only where the error would end the job.
bool tolerates(const Window& window, Slip slip, const char* what);

/// Explains `error`, and returns its class.
[[gnu::cold]] int report_error(Call call, Window& window, const std::exception& error);

/// Runs the body of an MPI call on `window`, and returns what the call does.
template <class Body>
[[gnu::always_inline]] inline int guarded(Call call, Window& window, Body body) {
    try {
        body();
        return MPI_SUCCESS;
    } catch (const std::exception& error) {
        return report_error(call, window, error);
    }
}

}  // namespace farside::mpi
