// ranks: 2
// Long runs of short operations, alike and mixed, each of which must land where it was aimed.

#include "test/mpi/cells.h"

// A burst fills several messages. Each step has a slot of the window to itself.
enum { STEPS = 6000, SLOT = 10, CELLS = STEPS * SLOT };
typedef enum { PUT, GET, ADD, REPLACE, FETCH_AND_ADD, KINDS } Kind;
typedef struct {
    Kind kind;
    int count;
    long first;
} Step;

static long operands[CELLS], results[CELLS];

static long initial(long cell) { return 1000 + cell; }

// The kind and the length change every `run` steps, but not together.
static Step step_at(long step, int run) {
    return (Step){(Kind)(step / run % KINDS), 1 + (int)((step + run / 2) / run % 9),
                  step * 7 % STEPS * SLOT};
}

// Returns how many results it asked for.
static int issue(const Cells* cells, Step step, long* result) {
    const long* given = &operands[step.first];
    const MPI_Aint at = cell_at(cells, 1 - rank, step.first);
    const int count = step.count;
    if (step.kind == PUT) {
        MPI_Put(given, count, MPI_LONG, 1 - rank, at, count, MPI_LONG, cells->win);
    } else if (step.kind == GET) {
        MPI_Get(result, count, MPI_LONG, 1 - rank, at, count, MPI_LONG, cells->win);
    } else if (step.kind == FETCH_AND_ADD) {
        MPI_Get_accumulate(given, count, MPI_LONG, result, count, MPI_LONG, 1 - rank, at, count,
                           MPI_LONG, MPI_SUM, cells->win);
    } else {
        MPI_Accumulate(given, count, MPI_LONG, 1 - rank, at, count, MPI_LONG,
                       step.kind == ADD ? MPI_SUM : MPI_REPLACE, cells->win);
    }
    return step.kind == GET || step.kind == FETCH_AND_ADD ? count : 0;
}

static long final(Step step, int word) {
    const long cell = step.first + word;
    if (word >= step.count || step.kind == GET) return initial(cell);
    return operands[cell] + (step.kind == PUT || step.kind == REPLACE ? 0 : initial(cell));
}

// Results are packed, but for `gap` words after each.
static void check_burst(const Cells* cells, int run, int gap) {
    local_begin(cells->win);
    for (long cell = 0; cell < CELLS; cell++) cells->mine[cell] = initial(cell);
    local_end(cells->win);
    memset(results, 0, sizeof results);

    MPI_Win_lock_all(0, cells->win);
    long* result = results;
    for (long i = 0; i < STEPS; i++) result += issue(cells, step_at(i, run), result) + gap;
    MPI_Win_unlock_all(cells->win);

    local_begin(cells->win);
    result = results;
    for (long i = 0; i < STEPS; i++) {
        const Step step = step_at(i, run);
        for (int word = 0; word < SLOT; word++) {
            EQ(cells->mine[step.first + word], final(step, word));
            if ((step.kind == GET || step.kind == FETCH_AND_ADD) && word < step.count)
                EQ(*result++, initial(step.first + word));
        }
        if (gap) EQ(*result++, 0);
    }
    local_end(cells->win);
}

// One step is out of range. It alone is refused, and the results after it stay in their places.
static void check_stray_step(const Cells* cells, bool puts) {
    enum { STRAY = 100, COUNT = 200 };
    local_begin(cells->win);
    for (long cell = 0; cell < COUNT; cell++) cells->mine[cell] = initial(cell);
    local_end(cells->win);
    memset(results, 0, sizeof results);

    int errors = 0;
    MPI_Win_lock_all(0, cells->win);
    for (long i = 0; i < COUNT; i++) {
        const MPI_Aint at = cell_at(cells, 1 - rank, i == STRAY ? CELLS : i);
        const int code =
            puts ? MPI_Put(&operands[i], 1, MPI_LONG, 1 - rank, at, 1, MPI_LONG, cells->win)
                 : MPI_Get(&results[i], 1, MPI_LONG, 1 - rank, at, 1, MPI_LONG, cells->win);
        errors += class_of(code) == MPI_ERR_RMA_RANGE;
    }
    errors += class_of(MPI_Win_flush_all(cells->win)) == MPI_ERR_RMA_RANGE;
    EQ(errors, 1);
    EQ(MPI_Win_unlock_all(cells->win), MPI_SUCCESS);

    local_begin(cells->win);
    for (long i = 0; i < COUNT; i++) {
        EQ(cells->mine[i], puts && i != STRAY ? operands[i] : initial(i));
        EQ(results[i], puts || i == STRAY ? 0 : initial(i));
    }
    local_end(cells->win);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    for (long cell = 0; cell < CELLS; cell++) operands[cell] = -3 * cell - 1;
    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        Cells cells = open_cells(CELLS);
        for (int run = 1; run <= 1000; run *= 10) {
            check_burst(&cells, run, 0);
            check_burst(&cells, run, 1);
        }
        MPI_Win_set_errhandler(cells.win, MPI_ERRORS_RETURN);
        check_stray_step(&cells, false);
        check_stray_step(&cells, true);
        close_cells(&cells);
    }
    return finish();
}
