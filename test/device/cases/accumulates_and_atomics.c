// Accumulates and atomics on device memory are atomic per element and keep their order, when all
// ranks, the owner included, issue them at once, with operands and results of either kind.
// ranks: 4
#include "device.h"

enum { RANKS = 4, ROUNDS = 25, LONG = 20000, COLUMN = 100 };
enum { TICKET, WINNER, HIGHEST, REAL = 4, OWN = 6, SUMS = OWN + RANKS, SIZE = SUMS + LONG };

static void contend(Kind window_kind, Kind kind) {
    DOING("%s window, %s buffers", kind_names[window_kind], kind_names[kind]);
    int *mem = filled(window_kind, SIZE, 0, 0), *ones = filled(kind, LONG, 1, 0);
    int *steps = filled(kind, ROUNDS, 1 + rank * ROUNDS, 1), *zero = filled(kind, 1, 0, 0);
    int *tickets = filled(kind, ROUNDS, -1, 0), *old = filled(kind, LONG, -1, 0);
    double *half = allocate(kind, sizeof(double)), real = 0.5;
    copy(half, &real, sizeof real);
    MPI_Datatype column;
    MPI_Type_vector(COLUMN, 1, 3, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Win win = window_on(mem, SIZE);
    MPI_Win_lock_all(0, win);
    MPI_Compare_and_swap(steps, zero, old, MPI_INT, 0, WINNER, win);
    MPI_Win_flush(0, win);
    int found, winner, wins;
    copy(&found, old, sizeof found);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Fetch_and_op(ones, tickets + round, MPI_INT, 0, TICKET, MPI_SUM, win);
        MPI_Accumulate(steps + round, 1, MPI_INT, 0, HIGHEST, 1, MPI_INT, MPI_MAX, win);
        MPI_Accumulate(half, 1, MPI_DOUBLE, 0, REAL, 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(ones, LONG, MPI_INT, 0, SUMS, LONG, MPI_INT, MPI_SUM, win);
        MPI_Accumulate(ones, COLUMN, MPI_INT, 0, SUMS, 1, column, MPI_SUM, win);
        // No flush between these three: the fetch must see the second.
        MPI_Accumulate(zero, 1, MPI_INT, 0, OWN + rank, 1, MPI_INT, MPI_REPLACE, win);
        MPI_Accumulate(steps + round, 1, MPI_INT, 0, OWN + rank, 1, MPI_INT, MPI_REPLACE, win);
        MPI_Fetch_and_op(NULL, old, MPI_INT, 0, OWN + rank, MPI_NO_OP, win);
        MPI_Win_flush(0, win);
        HOLDS(old, 1, rank * ROUNDS + round + 1, 0);
    }
    settle(win);
    MPI_Get_accumulate(NULL, 0, MPI_INT, old, LONG, MPI_INT, 0, SUMS, LONG, MPI_INT, MPI_NO_OP,
                       win);
    settle(win);
    int *sums = read_back(old, LONG), *mine = read_back(tickets, ROUNDS);
    for (int i = 0; i < LONG; i++)
        EQ(sums[i], RANKS * ROUNDS * (i < 3 * COLUMN && i % 3 == 0 ? 2 : 1));

    int all[RANKS * ROUNDS], times_drawn[RANKS * ROUNDS] = {0};
    MPI_Allgather(mine, ROUNDS, MPI_INT, all, ROUNDS, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < RANKS * ROUNDS; i++)
        if (all[i] >= 0 && all[i] < RANKS * ROUNDS) times_drawn[all[i]]++;
    for (int i = 0; i < RANKS * ROUNDS; i++) EQ(times_drawn[i], 1);
    MPI_Allreduce((int[]){!found}, &wins, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    winner = found ? 0 : 1 + rank * ROUNDS;
    MPI_Allreduce(MPI_IN_PLACE, &winner, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    EQ(wins, 1);
    if (found) EQ(found, winner);
    if (rank == 0) {
        HOLDS(mem + TICKET, 1, RANKS * ROUNDS, 0);
        HOLDS(mem + WINNER, 1, winner, 0);
        HOLDS(mem + HIGHEST, 1, RANKS * ROUNDS, 0);
        HOLDS(mem + SUMS + 3 * COLUMN, LONG - 3 * COLUMN, RANKS * ROUNDS, 0);
        copy(&real, mem + REAL, sizeof real);
        EQ(real, 0.5 * RANKS * ROUNDS);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    MPI_Type_free(&column);
    free(sums), free(mine), release(window_kind, mem);
    void* buffers[] = {ones, steps, zero, tickets, old, half};
    for (int i = 0; i < 6; i++) release(kind, buffers[i]);
}

int main(void) {
    start(RANKS, MPI_THREAD_SINGLE);
    contend(DEVICE, DEVICE);
    contend(DEVICE, rank % 2 ? DEVICE : HOST);
    contend(HOST, DEVICE);
    return finish();
}
