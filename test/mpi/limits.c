// limits NAME...: each of these is far beyond where one-sided stacks commonly stop. Two ranks.
#include "test/mpi/cells.h"

// Each is one cell, and touches its neighbours, so one transfer may span them all.
static void attach_many_regions(void) {
    enum { REGIONS = 100000 };
    static long pool[REGIONS], out[REGIONS];
    const int peer = 1 - rank;
    MPI_Win win;
    MPI_Aint starts[2];
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (long i = 0; i < REGIONS; i++) MPI_Win_attach(win, &pool[i * 7 % REGIONS], sizeof(long));
    MPI_Get_address(pool, &starts[rank]);
    MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, starts, 1, MPI_AINT, MPI_COMM_WORLD);
    for (long i = 0; i < REGIONS; i++) out[i] = i;

    MPI_Win_fence(0, win);
    MPI_Put(out, REGIONS, MPI_LONG, peer, starts[peer], REGIONS, MPI_LONG, win);
    MPI_Win_fence(0, win);
    for (long i = 0; i < REGIONS; i++) {
        MPI_Accumulate(&out[i], 1, MPI_LONG, peer, starts[peer] + i * (MPI_Aint)sizeof(long), 1,
                       MPI_LONG, MPI_SUM, win);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (long i = 0; i < REGIONS; i++) {
        EQ(pool[i], 2 * i);
        MPI_Win_detach(win, &pool[i]);
    }
    MPI_Win_free(&win);
}

static void keep_many_windows(void) {
    enum { WINDOWS = AT_MOST_HOSTS_WINDOWS(10000) };
    static MPI_Win windows[WINDOWS];
    static long* cells[WINDOWS];
    for (long i = 0; i < WINDOWS; i++) {
        flavor = i % FLAVORS;
        cells[i] = make_window(sizeof(long), 1, MPI_COMM_WORLD, &windows[i]);
    }
    for (long i = 0; i < WINDOWS; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, windows[i]);
        MPI_Put(&i, 1, MPI_LONG, 1 - rank, 0, 1, MPI_LONG, windows[i]);
        MPI_Win_unlock(1 - rank, windows[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (long i = 0; i < WINDOWS; i++) {
        flavor = i % FLAVORS;
        EQ(*cells[i], i);
        free_window(cells[i], &windows[i]);
    }
}

static void leave_many_requests_outstanding(void) {
    enum { REQUESTS = 1000000 };
    static MPI_Request requests[REQUESTS];
    static long tickets[REQUESTS];
    const long one = 1;
    flavor = HEAP;
    Cells cells = open_cells(1);
    MPI_Win_lock_all(0, cells.win);
    for (long i = 0; i < REQUESTS; i++) {
        MPI_Rget_accumulate(&one, 1, MPI_LONG, &tickets[i], 1, MPI_LONG, 1 - rank, 0, 1, MPI_LONG,
                            MPI_SUM, cells.win, &requests[i]);
    }
    MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
    for (long i = 0; i < REQUESTS; i++) EQ(tickets[i], i);
    MPI_Win_unlock_all(cells.win);
    close_cells(&cells);
}

// Needs 9 GiB of memory.
static void transfer_above_4_gib(void) {
    const int count = (1 << 29) + 1001;
    for (flavor = 0; flavor < FLAVORS; flavor += HEAP) {
        MPI_Win win;
        long* memory = make_window(rank == 1 ? count * sizeof(long) : 0, 1, MPI_COMM_WORLD, &win);
        if (rank == 0) {
            long* data = malloc(count * sizeof(long));
            for (long i = 0; i < count; i++) data[i] = i;
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
            MPI_Put(data, count, MPI_LONG, 1, 0, count, MPI_LONG, win);
            MPI_Win_flush(1, win);
            MPI_Accumulate(data, count, MPI_LONG, 1, 0, count, MPI_LONG, MPI_SUM, win);
            MPI_Win_flush(1, win);
            MPI_Get(data, count, MPI_LONG, 1, 0, count, MPI_LONG, win);
            MPI_Win_unlock(1, win);
            long wrong = 0;
            for (long i = 0; i < count; i++) wrong += data[i] != 2 * i;
            EQ(wrong, 0);
            free(data);
        }
        local_begin(win);
        if (rank == 1) EQ(memory[count - 1], 2L * (count - 1));
        local_end(win);
        free_window(memory, &win);
    }
}

// The gaps follow no stride, so the layout can't be folded.
static void use_type_of_many_blocks(void) {
    enum { BLOCKS = 10000000 };
    static int places[BLOCKS], data[BLOCKS];
    unsigned random = 1;
    for (int i = 1; i < BLOCKS; i++) {
        random = random * 1664525U + 1013904223U;
        places[i] = places[i - 1] + 2 + (int)(random >> 31U);
    }
    MPI_Datatype scattered;
    MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    const size_t bytes = (places[BLOCKS - 1] + 1) * sizeof(int);

    for (flavor = 0; flavor < FLAVORS; flavor += HEAP) {
        MPI_Win win;
        int* memory = make_window((MPI_Aint)bytes, 1, MPI_COMM_WORLD, &win);
        memset(memory, 0, bytes);
        for (int i = 0; i < BLOCKS; i++) data[i] = i;
        MPI_Win_fence(0, win);
        MPI_Put(data, BLOCKS, MPI_INT, 1 - rank, 0, 1, scattered, win);
        MPI_Win_fence(0, win);
        MPI_Accumulate(data, BLOCKS, MPI_INT, 1 - rank, 0, 1, scattered, MPI_SUM, win);
        MPI_Win_fence(0, win);
        MPI_Get(data, BLOCKS, MPI_INT, 1 - rank, 0, 1, scattered, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        long wrong = 0;
        for (int i = 1; i < BLOCKS; i++) {
            wrong += data[i] != 2 * i || memory[places[i]] != 2 * i || memory[places[i] - 1] != 0;
        }
        EQ(wrong, 0);
        free_window(memory, &win);
    }
    MPI_Type_free(&scattered);
}

static const struct {
    const char* name;
    void (*run)(void);
} limits[] = {{"regions", attach_many_regions},
              {"windows", keep_many_windows},
              {"requests", leave_many_requests_outstanding},
              {"transfer", transfer_above_4_gib},
              {"datatype", use_type_of_many_blocks}};

int main(int count, char** arguments) {
    start(2, MPI_THREAD_SINGLE);
    int known = 0;
    for (int at = 1; at < count; at++) {
        for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
            if (strcmp(arguments[at], limits[i].name) != 0) continue;
            limits[i].run();
            known++;
        }
    }
    EQ(known > 0 && known == count - 1, true);
    return finish();
}
