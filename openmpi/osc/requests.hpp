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
    std::atomic<unsigned> holders{0};
    MPI_Win window = MPI_WIN_NULL;  ///< null again once the window has been freed
    HostRequest* next = nullptr;    ///< among the window's requests
    HostRequest** link = nullptr;   ///< the pointer to this one there
};

namespace openmpi {

/// The requests of one window that aren't back in the pool.
struct WindowRequests {
    MPI_Win window;
    HostRequest* first = nullptr;
};

class RequestPool {
public:
    /// While the engine runs. No destructor frees it: a program can exit with requests open.
    static inline RequestPool* instance = nullptr;

    explicit RequestPool(bool thread_multiple);

    HostRequest& start(WindowRequests& siblings);
    void complete(HostRequest& request, Status status) noexcept;
    /// Ends one holder's interest.
    void drop(HostRequest& request) noexcept;
    /// A request may be completed, and waited for, after its window has been freed.
    void orphan(WindowRequests& requests) noexcept;

private:
    std::unique_lock<std::mutex> lock();

    bool thread_multiple_;
    std::mutex mutex_;
    FreeList<HostRequest> requests_;
};

}  // namespace openmpi
}  // namespace farside
