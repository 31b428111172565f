#pragma once

#include <mpi.h>

#include <atomic>
#include <mutex>

#include "opal/error.hpp"
#include "opal/free_list.hpp"
#include "opal/object.hpp"

namespace farside {

namespace openmpi {
class RequestPool;
}

/// An MPI_Request, which lives in the item's payload. It returns to its pool once the engine has
/// completed it and the program has freed it, in either order.
struct HostRequest final : FreeListItem {
    OBJ_CLASS(HostRequest, FreeListItem);

public:
    explicit HostRequest(const Payload& payload);
    ~HostRequest() override;

    MPI_Request handle;
    openmpi::RequestPool& pool;
    MPI_Win window = MPI_WIN_NULL;
    std::atomic<unsigned> holders{0};
    /// The neighbours among the pool's failed requests, if it is one.
    HostRequest* next_failed = nullptr;
    HostRequest** link_to_failed = nullptr;
};

namespace openmpi {

class RequestPool {
public:
    explicit RequestPool(bool thread_multiple);

    HostRequest& start(MPI_Win window);
    void complete(HostRequest& request, Status status) noexcept;
    /// Ends one holder's interest.
    void drop(HostRequest& request) noexcept;
    /// A failed request may be waited for after its window has been freed.
    void forget_window(MPI_Win window) noexcept;

private:
    std::unique_lock<std::mutex> lock();
    void note_failure(HostRequest& request, Status status) noexcept;

    bool thread_multiple_;
    std::mutex mutex_;
    FreeList<HostRequest> requests_;
    HostRequest* first_failed_ = nullptr;
};

}  // namespace openmpi
}  // namespace farside
