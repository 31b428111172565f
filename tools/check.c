// What farside-check runs: each rank puts to, gets from and counts on the next one.
// Prints "result NODES MICROSECONDS PUT-MB/S GET-MB/S" for the slowest, unless any data was wrong.

#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { WORDS = 1 << 17, COUNTER = WORDS, SMALL_ROUNDS = 1000, LARGE_ROUNDS = 20 };
enum { LATENCY, PUT, GET, FIGURES };

static long long memory[WORDS + 1], sent[WORDS], fetched[WORDS];
static int wrong;

static void transfer(int target, MPI_Win win, double seconds[FIGURES]) {
    for (int round = -1; round < LARGE_ROUNDS; ++round) {  // the first one connects
        for (int word = 0; word < WORDS; ++word)
            sent[word] = (round + 2LL) * 1000003 * word + target;
        const double start = MPI_Wtime();
        MPI_Put(sent, WORDS, MPI_LONG_LONG, target, 0, WORDS, MPI_LONG_LONG, win);
        MPI_Win_flush(target, win);
        const double middle = MPI_Wtime();
        MPI_Get(fetched, WORDS, MPI_LONG_LONG, target, 0, WORDS, MPI_LONG_LONG, win);
        MPI_Win_flush(target, win);
        if (round >= 0) {
            seconds[PUT] += (middle - start) / LARGE_ROUNDS;
            seconds[GET] += (MPI_Wtime() - middle) / LARGE_ROUNDS;
        }
        wrong |= memcmp(sent, fetched, sizeof sent) != 0;
    }
    const double start = MPI_Wtime();
    for (int round = 0; round < SMALL_ROUNDS; ++round) {
        const long long one = 1;
        long long count = -1;
        MPI_Fetch_and_op(&one, &count, MPI_LONG_LONG, target, COUNTER, MPI_SUM, win);
        MPI_Win_flush(target, win);
        wrong |= count != round;
    }
    seconds[LATENCY] = (MPI_Wtime() - start) / SMALL_ROUNDS;
}

static int count_nodes(void) {
    MPI_Comm node;
    int rank_here = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &rank_here);
    MPI_Comm_free(&node);
    int nodes = rank_here == 0;
    MPI_Allreduce(MPI_IN_PLACE, &nodes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return nodes;
}

int main(int argc, char** argv) {
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks < 2) {
        (void)fputs("farside: the check needs two ranks or more\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    const int nodes = count_nodes();
    const int target = (rank + 1) % ranks;

    MPI_Win win;
    double seconds[FIGURES] = {0};
    MPI_Win_create(memory, sizeof memory, sizeof memory[0], MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    for (int turn = 0; turn < 2; ++turn) {  // so that a target is seldom busy as an origin
        if (rank % 2 == turn) transfer(target, win, seconds);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);

    if (wrong) (void)fprintf(stderr, "farside: WRONG DATA between ranks %d and %d\n", rank, target);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, seconds, FIGURES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0 && !wrong) {
        printf("result %d %.2f %.0f %.0f\n", nodes, seconds[LATENCY] * 1e6,
               sizeof sent / seconds[PUT] / 1e6, sizeof sent / seconds[GET] / 1e6);
    }
    MPI_Finalize();
    return wrong;
}
