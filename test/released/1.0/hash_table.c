// A hash table spread over all ranks. Any rank inserts and finds keys with atomic operations on
// the owner's memory, and the owner takes no part.
//
//     mpicc hash_table.c -o hash_table && farside mpirun -np 4 ./hash_table

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SLOTS_PER_RANK = 4096, KEYS_PER_RANK = 1000 };

// A slot is two words. Key 0 marks an empty one.
enum { KEY, COUNT, WORDS_PER_SLOT };

typedef struct {
    MPI_Win win;
    int ranks;
} Table;

typedef struct {
    int owner;
    MPI_Aint word;
} Slot;

static Table open_table(MPI_Comm comm) {
    const MPI_Aint bytes = sizeof(uint64_t) * WORDS_PER_SLOT * SLOTS_PER_RANK;
    Table table;
    uint64_t* words;
    MPI_Comm_size(comm, &table.ranks);
    MPI_Win_allocate(bytes, sizeof *words, MPI_INFO_NULL, comm, &words, &table.win);
    MPI_Win_lock_all(0, table.win);
    memset(words, 0, bytes);
    MPI_Win_sync(table.win);
    MPI_Barrier(comm);
    return table;
}

static void close_table(Table* table) {
    MPI_Win_unlock_all(table->win);
    MPI_Win_free(&table->win);
}

// Where a key goes if `probe` slots before that are taken.
static Slot slot_for(const Table* table, uint64_t key, uint64_t probe) {
    const uint64_t hash = key * 0x9E3779B97F4A7C15U >> 24U;
    const uint64_t index = (hash + probe) % ((uint64_t)table->ranks * SLOTS_PER_RANK);
    return (Slot){(int)(index / SLOTS_PER_RANK),
                  (MPI_Aint)(index % SLOTS_PER_RANK * WORDS_PER_SLOT)};
}

static uint64_t read_word(const Table* table, int owner, MPI_Aint word) {
    uint64_t value;
    MPI_Fetch_and_op(NULL, &value, MPI_UINT64_T, owner, word, MPI_NO_OP, table->win);
    MPI_Win_flush(owner, table->win);
    return value;
}

// The table must have room.
static void add(const Table* table, uint64_t key, uint64_t amount) {
    const uint64_t empty = 0;
    for (uint64_t probe = 0;; probe++) {
        const Slot slot = slot_for(table, key, probe);
        uint64_t found;
        MPI_Compare_and_swap(&key, &empty, &found, MPI_UINT64_T, slot.owner, slot.word + KEY,
                             table->win);
        MPI_Win_flush(slot.owner, table->win);
        if (found != empty && found != key) continue;

        MPI_Accumulate(&amount, 1, MPI_UINT64_T, slot.owner, slot.word + COUNT, 1, MPI_UINT64_T,
                       MPI_SUM, table->win);
        MPI_Win_flush(slot.owner, table->win);
        return;
    }
}

static uint64_t count_of(const Table* table, uint64_t key) {
    for (uint64_t probe = 0;; probe++) {
        const Slot slot = slot_for(table, key, probe);
        const uint64_t found = read_word(table, slot.owner, slot.word + KEY);
        if (found == key) return read_word(table, slot.owner, slot.word + COUNT);
        if (found == 0) return 0;
    }
}

static uint64_t nth_key(int rank, int number) {
    const uint64_t serial = (uint64_t)rank * KEYS_PER_RANK + number + 1;
    return serial * serial;
}

int main(int argc, char** argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    Table table = open_table(MPI_COMM_WORLD);

    // Two ranks race to insert each key.
    for (int number = 0; number < KEYS_PER_RANK; number++) {
        add(&table, nth_key(rank, number), number);
        add(&table, nth_key((rank + 1) % table.ranks, number), 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);

    int wrong = count_of(&table, 2) != 0;  // not a square, so never inserted
    for (int number = 0; number < KEYS_PER_RANK; number++) {
        wrong += count_of(&table, nth_key(rank, number)) != (uint64_t)number + 1;
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("%d keys on %d ranks: %s\n", table.ranks * KEYS_PER_RANK, table.ranks,
               wrong ? "WRONG" : "correct");
    }
    close_table(&table);
    MPI_Finalize();
    return wrong != 0;
}
