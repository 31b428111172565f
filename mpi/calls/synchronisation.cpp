// The calls that open and close epochs, and the flushes.

#include "mpi/calls/calls.hpp"
#include "mpi/errors.hpp"

namespace farside::mpi {
namespace {

osc::Assertions assertions_of(CallSite site, int bits, int allowed = MPI_MODE_NOCHECK) {
    if ((bits & ~allowed) != 0)
        refuse(MPI_ERR_ASSERT, "the assertion ", bits, " is not one that this call takes");
    const auto has = [&](int mode) { return (bits & allowed & mode) != 0; };
    return {.no_check = has(MPI_MODE_NOCHECK),
            .no_precede = has(MPI_MODE_NOPRECEDE),
            .no_succeed = has(MPI_MODE_NOSUCCEED),
            .no_put = has(MPI_MODE_NOPUT),
            .site = site};
}

/// The engine's window, for a call that locks it.
osc::Window& lockable(Window& window) {
    if (window.no_locks()) [[unlikely]]
        tolerates(window, Slip::harmless, "the window's info has no_locks");
    return window.engine();
}

/// Calls `use` with the ranks that the group's members have in the window.
void with_ranks(MPI_Group group, Window& window, auto use) {
    if (!group || group == MPI_GROUP_NULL)
        refuse(MPI_ERR_GROUP, "the group is null; for an epoch with nobody, give MPI_GROUP_EMPTY");
    int size = 0;
    PMPI_Group_size(group, &size);
    std::array<int, 32> few;
    std::vector<int> many(size > std::ssize(few) ? size : 0);
    const std::span<int> ranks = many.empty() ? std::span(few).first(size) : std::span(many);
    window.translate(group, ranks);
    for (int member = 0; member < size; ++member) {
        if (ranks[member] == MPI_UNDEFINED)
            refuse(MPI_ERR_GROUP, "rank ", member, " of the group has no part in the window");
    }
    use(ranks);
}

}  // namespace

int fence(CallSite site, int assertions, Window& window) {
    constexpr int allowed =
        MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
    return guarded(Call::fence, window,
                   [&] { window.engine().fence(assertions_of(site, assertions, allowed)); });
}

int post(CallSite site, MPI_Group group, int assertions, Window& window) {
    constexpr int allowed = MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT;
    return guarded(Call::post, window, [&] {
        with_ranks(group, window, [&](auto origins) {
            window.engine().post(origins, assertions_of(site, assertions, allowed));
        });
    });
}

int start(CallSite site, MPI_Group group, int assertions, Window& window) {
    return guarded(Call::start, window, [&] {
        with_ranks(group, window, [&](auto targets) {
            window.engine().start(targets, assertions_of(site, assertions));
        });
    });
}

int complete(Window& window) {
    return guarded(Call::complete, window, [&] { window.engine().complete(); });
}

int wait(Window& window) {
    return guarded(Call::wait, window, [&] { window.engine().wait(); });
}

int test(Window& window, int* flag) {
    return guarded(Call::test, window, [&] {
        require(flag, "flag");
        *flag = window.engine().test() ? 1 : 0;
    });
}

[[gnu::flatten]] int lock(CallSite site, int kind, int rank, int assertions, Window& window) {
    return guarded(Call::lock, window, [&] {
        if (kind != MPI_LOCK_EXCLUSIVE && kind != MPI_LOCK_SHARED)
            refuse(MPI_ERR_LOCKTYPE, "the lock type ", kind, " is neither shared nor exclusive");
        const osc::LockKind ours =
            kind == MPI_LOCK_EXCLUSIVE ? osc::LockKind::exclusive : osc::LockKind::shared;
        if (rank != MPI_PROC_NULL)
            lockable(window).lock(ours, rank, assertions_of(site, assertions));
    });
}

int unlock(int rank, Window& window) {
    return rank == MPI_PROC_NULL
               ? MPI_SUCCESS
               : guarded(Call::unlock, window, [&] { window.engine().unlock(rank); });
}

int lock_all(CallSite site, int assertions, Window& window) {
    return guarded(Call::lock_all, window,
                   [&] { lockable(window).lock_all(assertions_of(site, assertions)); });
}

int unlock_all(Window& window) {
    return guarded(Call::unlock_all, window, [&] { window.engine().unlock_all(); });
}

int sync(Window& window) {
    return guarded(Call::sync, window, [&] { window.engine().sync(); });
}

int flush(int rank, Window& window) {
    return rank == MPI_PROC_NULL
               ? MPI_SUCCESS
               : guarded(Call::flush, window, [&] { window.engine().flush(rank); });
}

int flush_all(Window& window) {
    return guarded(Call::flush_all, window, [&] { window.engine().flush_all(); });
}

int flush_local(int rank, Window& window) {
    return rank == MPI_PROC_NULL
               ? MPI_SUCCESS
               : guarded(Call::flush_local, window, [&] { window.engine().flush_local(rank); });
}

int flush_local_all(Window& window) {
    return guarded(Call::flush_local_all, window, [&] { window.engine().flush_local_all(); });
}

}  // namespace farside::mpi
