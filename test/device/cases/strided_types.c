// Derived types work on either side when buffer and window are on the device, and the gaps keep
// their values. Under the stand-in, a long regular column must not cost a copy for each element.
// ranks: 2
#include "device.h"

enum { ITEMS = 4096, SPAN = 8 * ITEMS, SHAPES = 5, DENSE = 0, COLUMN = 1 };
static MPI_Datatype types[SHAPES];
static int places[SHAPES][ITEMS];  // where each shape keeps its ith int

static void make_shapes(void) {
    for (int i = 0; i < ITEMS; i++) {
        places[DENSE][i] = i;
        places[COLUMN][i] = 5 * i;
        places[2][i] = ((1 + i / 256) * 20 + 2 + i / 16 % 16) * 24 + 3 + i % 16;
        places[3][i] = 7 * i + i * i % 5;
        places[4][i] = 3 * (ITEMS - 1 - i);
    }
    MPI_Type_contiguous(ITEMS, MPI_INT, &types[DENSE]);
    MPI_Type_vector(ITEMS, 1, 5, MPI_INT, &types[COLUMN]);
    MPI_Type_create_subarray(3, (int[]){18, 20, 24}, (int[]){16, 16, 16}, (int[]){1, 2, 3},
                             MPI_ORDER_C, MPI_INT, &types[2]);
    for (int s = 3; s < SHAPES; s++)  // irregular, and backwards
        MPI_Type_create_indexed_block(ITEMS, 1, places[s], MPI_INT, &types[s]);
    for (int s = 0; s < SHAPES; s++) MPI_Type_commit(&types[s]);
}
// The source held first + its index; the destination held -1.
static void check_moved(const int* memory, int to, int from, int first) {
    int* values = read_back(memory, SPAN);
    for (int i = 0; i < ITEMS; i++) {
        EQ(values[places[to][i]], first + places[from][i]);
        values[places[to][i]] = -1;
    }
    for (int i = 0; i < SPAN; i++) EQ(values[i], -1);
    free(values);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    make_shapes();
    int *mem = allocate(DEVICE, SPAN * sizeof(int)), *buffer = allocate(DEVICE, SPAN * sizeof(int));
    MPI_Win win = window_on(mem, SPAN);
    long long column_copies = 0;
    for (int here = 0; here < SHAPES; here++)
        for (int there = 0; there < SHAPES; there++) {
            if (here != there && here != DENSE && there != DENSE && here + there != 3) continue;
            DOING("shape %d at the origin, %d at the target", here, there);
            const long long before = driver.count ? driver.count("copies") : 0;
            fill(buffer, SPAN, 100000 * rank, 1), fill(mem, SPAN, -1, 0);
            MPI_Win_fence(0, win);
            MPI_Put(buffer, 1, types[here], NEXT, 0, 1, types[there], win);
            MPI_Win_fence(0, win);
            check_moved(mem, there, here, 100000 * PREVIOUS);

            fill(mem, SPAN, 100000 * rank, 1), fill(buffer, SPAN, -1, 0);
            MPI_Win_fence(0, win);
            MPI_Get(buffer, 1, types[here], NEXT, 0, 1, types[there], win);
            MPI_Win_fence(0, win);
            check_moved(buffer, here, there, 100000 * NEXT);
            if (driver.count && here <= COLUMN && there <= COLUMN)
                column_copies += driver.count("copies") - before;
        }
    DOING("%lld copies for six operations on columns of %d", column_copies, ITEMS);
    EQ(column_copies < ITEMS / 4, 1);
    for (int s = 0; s < SHAPES; s++) MPI_Type_free(&types[s]);
    MPI_Win_free(&win);
    release(DEVICE, mem), release(DEVICE, buffer);
    return finish();
}
