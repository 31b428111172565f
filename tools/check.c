// What farside-check runs: each rank puts to, gets from, counts on and locks the next one. Unless
// any data was wrong, prints "result NODES SERVED FIGURE..." for the slowest: microseconds, and
// last MB/s.

#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { WORDS = 1 << 17, COUNTER = WORDS, SMALL_ROUNDS = 500, LARGE_ROUNDS = 20 };
enum { BURST = 16, BLOCKS = 4, BLOCK = 2048 };
enum Figure { SMALL_PUT, ATOMIC, BURST_OF_PUTS, STRIDED_GET, LOCKED_PUT, PUT, GET, FIGURES };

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
}

static void operate(enum Figure figure, long long round, int target, MPI_Datatype blocks,
                    MPI_Win win) {
    const long long one = 1;
    long long count = round;
    if (figure == LOCKED_PUT) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    if (figure == ATOMIC) {
        MPI_Fetch_and_op(&one, &count, MPI_LONG_LONG, target, COUNTER, MPI_SUM, win);
    } else if (figure == STRIDED_GET) {
        MPI_Get(fetched, BLOCKS * BLOCK, MPI_LONG_LONG, target, 0, 1, blocks, win);
    } else {
        for (int word = 0; word < (figure == BURST_OF_PUTS ? BURST : 1); ++word) {
            ++sent[word];
            MPI_Put(&sent[word], 1, MPI_LONG_LONG, target, word, 1, MPI_LONG_LONG, win);
        }
    }
    figure == LOCKED_PUT ? MPI_Win_unlock(target, win) : MPI_Win_flush(target, win);
    wrong |= count != round;
}

// The target's memory is always meant to equal `sent`.
static double time_small(enum Figure figure, int target, MPI_Win win) {
    MPI_Datatype blocks;
    MPI_Type_vector(BLOCKS, BLOCK, 2 * BLOCK, MPI_LONG_LONG, &blocks);
    MPI_Type_commit(&blocks);
    operate(figure, 0, target, blocks, win);
    const double start = MPI_Wtime();
    for (int round = 1; round <= SMALL_ROUNDS; ++round) operate(figure, round, target, blocks, win);
    const double seconds = (MPI_Wtime() - start) / SMALL_ROUNDS;
    MPI_Type_free(&blocks);
    for (size_t block = 0; figure == STRIDED_GET && block < BLOCKS; ++block)
        wrong |= memcmp(&fetched[block * BLOCK], &sent[2 * block * BLOCK],
                        sizeof(long long[BLOCK])) != 0;
    return seconds;
}

static void measure(int target, MPI_Win win, double seconds[FIGURES]) {
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
    transfer(target, win, seconds);
    for (enum Figure figure = SMALL_PUT; figure < LOCKED_PUT; ++figure)
        seconds[figure] = time_small(figure, target, win);
    MPI_Win_unlock(target, win);
    seconds[LOCKED_PUT] = time_small(LOCKED_PUT, target, win);
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
    MPI_Get(fetched, WORDS, MPI_LONG_LONG, target, 0, WORDS, MPI_LONG_LONG, win);
    MPI_Win_unlock(target, win);
    wrong |= memcmp(sent, fetched, sizeof sent) != 0;
}

static int is_served_by_farside(MPI_Win win) {
    char version[32];
    int found = 0;
    MPI_Info info;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "farside_version", sizeof version - 1, version, &found);
    MPI_Info_free(&info);
    return found;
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
    const int is_served = is_served_by_farside(win);
    for (int turn = 0; turn < 2; ++turn) {  // so that a target is seldom busy as an origin
        if (rank % 2 == turn) measure(target, win, seconds);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_free(&win);

    if (wrong) (void)fprintf(stderr, "farside: WRONG DATA between ranks %d and %d\n", rank, target);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, seconds, FIGURES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0 && !wrong) {
        printf("result %d %d", nodes, is_served);
        for (enum Figure figure = SMALL_PUT; figure < PUT; ++figure)
            printf(" %.2f", seconds[figure] * 1e6);
        printf(" %.0f %.0f\n", sizeof sent / seconds[PUT] / 1e6, sizeof sent / seconds[GET] / 1e6);
    }
    MPI_Finalize();
    return wrong;
}
