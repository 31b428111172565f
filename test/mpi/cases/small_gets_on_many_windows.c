// One 8-byte get on each of 5,000 windows, and then a flush of each, must not cost much memory.
// ranks: 2
#include <sys/resource.h>

#include "test/mpi/check.h"

enum { WINDOWS = AT_MOST_HOSTS_WINDOWS(5000) };

static long peak_mib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    static MPI_Win wins[WINDOWS];
    static long cells[WINDOWS], got[WINDOWS];
    for (int i = 0; i < WINDOWS; i++) {
        cells[i] = i;
        MPI_Win_create(&cells[i], sizeof(long), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &wins[i]);
        MPI_Win_lock_all(0, wins[i]);
    }
    const long before = peak_mib();
    for (int i = 0; i < WINDOWS; i++)
        MPI_Get(&got[i], 1, MPI_LONG, 1 - rank, 0, 1, MPI_LONG, wins[i]);
    for (int i = 0; i < WINDOWS; i++) MPI_Win_flush(1 - rank, wins[i]);
    const long grown_mib = peak_mib() - before;
    for (int i = 0; i < WINDOWS; i++) {
        EQ(got[i], i);
        MPI_Win_unlock_all(wins[i]);
    }
    EQ(grown_mib > 100 ? grown_mib : 0, 0);
    for (int i = 0; i < WINDOWS; i++) MPI_Win_free(&wins[i]);
    return finish();
}
