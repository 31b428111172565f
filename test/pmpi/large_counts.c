// The large-count calls, where the MPI has them, and the queries that a shadow would get wrong.
#include "test/mpi/check.h"

#if MPI_VERSION < 4 && defined(AS_FOUND)
// As mpi4py does: the MPI lacks these, but the program finds the front's.
#define FOUND __attribute__((weak, visibility("default")))
FOUND int MPI_Win_allocate_c(MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, void*, MPI_Win*);
FOUND int MPI_Put_c(const void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype,
                    MPI_Win);
FOUND int MPI_Get_accumulate_c(const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype,
                               int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Op, MPI_Win);
FOUND int MPI_Win_shared_query_c(MPI_Win, int, MPI_Aint*, MPI_Aint*, void*);
#define MPI_Type_contiguous_c MPI_Type_contiguous
#endif

#if MPI_VERSION >= 4 || defined(AS_FOUND)
#define LARGE(call) call##_c
typedef MPI_Aint unit_t;
#else
#define LARGE(call) call
typedef int unit_t;
#endif

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    long *mine = NULL, *theirs = NULL, values[2] = {rank + 1, rank + 1}, before[2];
    MPI_Win win;
    MPI_Datatype pair;
    LARGE(MPI_Win_allocate)
    (sizeof values, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &win);
    LARGE(MPI_Type_contiguous)(2, MPI_LONG, &pair);
    MPI_Type_commit(&pair);

    MPI_Win_fence(0, win);
    LARGE(MPI_Put)(values, 2, MPI_LONG, 1 - rank, 0, 1, pair, win);
    MPI_Win_fence(0, win);
    LARGE(MPI_Get_accumulate)
    (values, 1, pair, before, 2, MPI_LONG, 1 - rank, 0, 1, pair, MPI_SUM, win);
    MPI_Win_fence(0, win);
    EQ(before[1], rank + 1);
    EQ(mine[1], 2L * (2 - rank));

    MPI_Aint size = -1;
    unit_t unit = 0;
    LARGE(MPI_Win_shared_query)(win, 1 - rank, &size, &unit, &theirs);
    EQ(unit, sizeof(long));
    EQ(size == 0 || theirs[1] == 2L * (rank + 1), 1);

    MPI_Group group, world;
    int relation = MPI_UNEQUAL;
    MPI_Win_get_group(win, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_compare(group, world, &relation);
    EQ(relation, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    MPI_Type_free(&pair);
    MPI_Win_free(&win);
    return finish();
}
