/* What the benchmarks share: a clock, and the median time of a repeated action. */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static inline int ascending(const void* a, const void* b) {
    return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static inline double median(double* values, int count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

/* Seconds for `calls` calls of `action` on every rank, by rank 0's clock. */
static inline double time_batch(void (*action)(void), long calls) {
    double seconds = now();
    for (long i = 0; i < calls; i++) action();
    seconds = now() - seconds;
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

/* Nanoseconds per call: the median of seven batches of at least `batch_seconds`. Collective. */
static inline double time_action(void (*action)(void), double batch_seconds) {
    enum { BATCHES = 7 };
    double seconds[BATCHES];
    long calls = 1;
    time_batch(action, 2); /* connections are made here */
    while (time_batch(action, calls) < batch_seconds) calls *= 2;
    for (int i = 0; i < BATCHES; i++) seconds[i] = time_batch(action, calls) / (double)calls;
    return 1e9 * median(seconds, BATCHES);
}

static inline void expect(double got, double want) {
    if (got == want) return;
    fprintf(stderr, "wrong value: got %.17g, want %.17g\n", got, want);
    MPI_Abort(MPI_COMM_WORLD, 1);
}
