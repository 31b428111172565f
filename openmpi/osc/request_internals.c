#include <ompi_config.h>
// Open MPI's configuration comes before its other headers.
#include <ompi/request/request.h>

#include "openmpi/osc/entries.h"
#include "openmpi/osc/internals.h"

struct request {
    ompi_request_t base;
    void* owner;
};

const size_t farside_request_size = sizeof(struct request);
struct ompi_request_t* const farside_finished_request = &ompi_request_empty;

static int free_request(MPI_Request* handle) {
    struct request* request = (struct request*)*handle;
    *handle = MPI_REQUEST_NULL;
    OMPI_REQUEST_FINI(&request->base);
    farside_request_freed(request->owner);
    return OMPI_SUCCESS;
}

MPI_Request farside_request_construct(void* memory, void* owner) {
    struct request* request = memory;
    OBJ_CONSTRUCT(&request->base, ompi_request_t);
    request->base.req_free = free_request;
    request->base.req_status = ompi_status_empty;
    request->owner = owner;
    return &request->base;
}

void farside_request_destruct(MPI_Request request) {
    OMPI_REQUEST_FINI(request);
    OBJ_DESTRUCT(request);
}

void farside_request_start(MPI_Request request, MPI_Win win) {
    OMPI_REQUEST_INIT(request, false);
    request->req_state = OMPI_REQUEST_ACTIVE;
    request->req_status.MPI_ERROR = MPI_SUCCESS;
    // With these two, an error reaches the window's handler.
    request->req_type = OMPI_REQUEST_WIN;
    request->req_mpi_object.win = win;
}

void farside_request_complete(MPI_Request request, int error_class) {
    request->req_status.MPI_ERROR = error_class;
    ompi_request_complete(request, true);
}

void farside_request_forget_window(MPI_Request request) {
    request->req_type = OMPI_REQUEST_NOOP;
    request->req_mpi_object.comm = MPI_COMM_WORLD;
}
