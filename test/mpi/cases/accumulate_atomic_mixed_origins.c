// Accumulate, Get_accumulate and Fetch_and_op with one operation and type are atomic per
// element against each other, the target's own calls included, and ordered per origin.
// ranks: 4
#include "test/mpi/check.h"

enum { ROUNDS = 100, WIDE = 512, SWAP = WIDE, TICKETS = 2 * ROUNDS, TOTAL = 4 * 3 * ROUNDS };

int main(void) {
    start(4, MPI_THREAD_SINGLE);
    for (flavor = 0; flavor < FLAVORS; flavor++) {
        MPI_Win win;
        long ones[WIDE], ticket[TICKETS], all[4 * TICKETS], in[ROUNDS], out[ROUNDS], balance = 0;
        long* mem = make_window((WIDE + 1) * sizeof(long), sizeof(long), MPI_COMM_WORLD, &win);
        for (int i = 0; i < WIDE; i++) ones[i] = 1;
        local_begin(win);
        memset(mem, 0, (WIDE + 1) * sizeof(long));
        local_end(win);
        MPI_Win_lock_all(0, win);
        for (int i = 0; i < ROUNDS; i++) {
            in[i] = 1 + rank * ROUNDS + i;
            MPI_Fetch_and_op(ones, &ticket[2 * i], MPI_LONG, 0, 0, MPI_SUM, win);
            MPI_Accumulate(ones, WIDE, MPI_LONG, 0, 0, WIDE, MPI_LONG, MPI_SUM, win);
            MPI_Get_accumulate(ones, 1, MPI_LONG, &ticket[2 * i + 1], 1, MPI_LONG, 0, 0, 1,
                               MPI_LONG, MPI_SUM, win);
            if (rank % 2)
                MPI_Fetch_and_op(&in[i], &out[i], MPI_LONG, 0, SWAP, MPI_REPLACE, win);
            else
                MPI_Get_accumulate(&in[i], 1, MPI_LONG, &out[i], 1, MPI_LONG, 0, SWAP, 1, MPI_LONG,
                                   MPI_REPLACE, win);
        }
        MPI_Win_unlock_all(win);
        for (int i = 1; i < TICKETS; i++) EQ(ticket[i] > ticket[i - 1], 1);
        MPI_Allgather(ticket, TICKETS, MPI_LONG, all, TICKETS, MPI_LONG, MPI_COMM_WORLD);
        int handed_out[TOTAL] = {0};
        for (int i = 0; i < 4 * TICKETS; i++) {
            EQ(all[i] >= 0 && all[i] < TOTAL, 1);
            if (all[i] >= 0 && all[i] < TOTAL) EQ(++handed_out[all[i]], 1);
        }
        // Every value swapped in came out again, except the one still in the window.
        for (int i = 0; i < ROUNDS; i++) balance += in[i] - out[i];
        MPI_Allreduce(MPI_IN_PLACE, &balance, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        local_begin(win);
        for (int i = 0; rank == 0 && i < WIDE; i++) EQ(mem[i], i ? 4 * ROUNDS : TOTAL);
        if (rank == 0) EQ(mem[SWAP], balance);
        local_end(win);
        free_window(mem, &win);
    }
    return finish();
}
