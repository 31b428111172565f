#include "pmpi/host/sessions.hpp"

#include "mpi/entries/stock.hpp"
#include "mpi/window/hints.hpp"
#include "opal/error.hpp"

namespace farside::pmpi {
namespace {

using mpi::call_stock;

MPI_Comm communicator_of(Session session, const char* process_set) {
    MPI_Group group = group_of(session, process_set);
    MPI_Comm comm = MPI_COMM_NULL;
    const int code = call_stock<"PMPI_Comm_create_from_group">(
        group, "org.farside", MPI_Info(MPI_INFO_NULL), MPI_Errhandler(MPI_ERRORS_RETURN), &comm);
    PMPI_Group_free(&group);
    if (code != MPI_SUCCESS)
        fail(Status::unsupported, "the MPI makes no communicator for ", process_set, ".");
    return comm;
}

}  // namespace

bool has_thread_multiple(Session session) {
    MPI_Info info = MPI_INFO_NULL;
    if (call_stock<"PMPI_Session_get_info">(session, &info) != MPI_SUCCESS) return true;
    mpi::InfoValue room;
    const char* level = mpi::look_up(info, "thread_level", room);
    const bool is_multiple = !level || std::string_view(level) == "MPI_THREAD_MULTIPLE";
    PMPI_Info_free(&info);
    return is_multiple;
}

MPI_Group group_of(Session session, const char* process_set) {
    MPI_Group group = MPI_GROUP_NULL;
    if (call_stock<"PMPI_Group_from_session_pset">(session, process_set, &group) != MPI_SUCCESS)
        fail(Status::unsupported, "the MPI has no process set ", process_set, ".");
    return group;
}

void with_world_communicator(Session session, const std::function<void(MPI_Comm)>& use) {
    MPI_Comm world = communicator_of(session, "mpi://WORLD");
    use(world);
    PMPI_Comm_free(&world);
}

OwnSession::OwnSession(bool has_threads) {
    MPI_Info info = MPI_INFO_NULL;
    PMPI_Info_create(&info);
    PMPI_Info_set(info, "thread_level", has_threads ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_SINGLE");
    const int code =
        call_stock<"PMPI_Session_init">(info, MPI_Errhandler(MPI_ERRORS_RETURN), &session_);
    PMPI_Info_free(&info);
    if (code != MPI_SUCCESS) fail(Status::unsupported, "the MPI has no room for another Session.");
    try {
        communicator_ = communicator_of(session_, "mpi://SELF");
    } catch (...) {
        call_stock<"PMPI_Session_finalize">(&session_);
        throw;
    }
}

OwnSession::~OwnSession() {
    free_communicator();
    call_stock<"PMPI_Session_finalize">(&session_);
}

void OwnSession::free_communicator() noexcept {
    if (communicator_ != MPI_COMM_NULL) PMPI_Comm_free(&communicator_);
}

}  // namespace farside::pmpi
