// Every pair of operation and type that the host's own reductions take works in an accumulate, with
// the same result. So does any pair with a count of 0.
// ranks: 2
#include <stddef.h>

#include "test/mpi/check.h"

enum { ROOM = 32 };

// Operands of which the first is negative if it is a signed integer; or truth values.
static void check_pair(MPI_Win win, unsigned char* mine, MPI_Datatype type, MPI_Op op,
                       bool is_truth) {
    _Alignas(16) unsigned char operand[ROOM] = {1};
    _Alignas(16) unsigned char expected[ROOM] = {is_truth ? 0 : 3};
    int size = 0;
    MPI_Type_size(type, &size);
    if (!is_truth) operand[size - 1] = 0xC0;
    memcpy(mine, expected, ROOM);
    const int count = MPI_Reduce_local(operand, expected, 1, type, op) == MPI_SUCCESS;
    unsigned char before[ROOM];
    MPI_Win_fence(0, win);
    const int code = MPI_Get_accumulate(operand, count, type, before, count, type, 1 - rank, 0,
                                        count, type, op, win);
    MPI_Win_fence(0, win);
    // A host may refuse the pair before Farside sees it.
    if (count != 0 || class_of(code) != MPI_ERR_OP) EQ(code, MPI_SUCCESS);
    EQ(memcmp(mine, expected, ROOM), 0);
}

// MPI wants one predefined type throughout, but Open MPI replaces and reads any.
static void replace_a_struct(MPI_Win win, unsigned char* mine) {
    struct pair {
        int key;
        double value;
    } given = {7, 0.5}, found = {0, 0};
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct pair, value)},
                           (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    memset(mine, 0, ROOM);
    MPI_Win_fence(0, win);
    EQ(MPI_Accumulate(&given, 1, type, 1 - rank, 0, 1, type, MPI_REPLACE, win), MPI_SUCCESS);
    EQ(MPI_Get_accumulate(NULL, 0, type, &found, 1, type, 1 - rank, 0, 1, type, MPI_NO_OP, win),
       MPI_SUCCESS);
    MPI_Win_fence(0, win);
    EQ(found.key, 7);
    EQ(found.value, 0.5);
    MPI_Type_free(&type);
}

int main(void) {
    start(2, MPI_THREAD_SINGLE);
    const MPI_Datatype numbers[] = {MPI_CHAR,
                                    MPI_SIGNED_CHAR,
                                    MPI_UNSIGNED_CHAR,
                                    MPI_BYTE,
                                    MPI_PACKED,
                                    MPI_WCHAR,
                                    MPI_SHORT,
                                    MPI_UNSIGNED_SHORT,
                                    MPI_INT,
                                    MPI_UNSIGNED,
                                    MPI_LONG,
                                    MPI_LONG_LONG,
                                    MPI_INT8_T,
                                    MPI_UINT32_T,
                                    MPI_AINT,
                                    MPI_COUNT,
                                    MPI_FLOAT,
                                    MPI_DOUBLE,
                                    MPI_C_FLOAT_COMPLEX,
                                    MPI_CHARACTER,
                                    MPI_INTEGER,
                                    MPI_INTEGER1,
                                    MPI_INTEGER2,
                                    MPI_INTEGER4,
                                    MPI_INTEGER8,
                                    MPI_REAL,
                                    MPI_DOUBLE_PRECISION,
                                    MPI_COMPLEX,
                                    MPI_2INT,
                                    MPI_2REAL};
    const MPI_Datatype truths[] = {MPI_C_BOOL,   MPI_CXX_BOOL, MPI_LOGICAL,
#ifdef MPI_LOGICAL8
                                   MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL4,
                                   MPI_LOGICAL8
#endif
    };
    const MPI_Op ops[] = {MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_LAND,   MPI_LOR,
                          MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (flavor = 0; flavor < FLAVORS; flavor += HEAP) {
        MPI_Win win;
        unsigned char* mine = make_window(ROOM, 1, MPI_COMM_WORLD, &win);
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        for (size_t op = 0; op < sizeof ops / sizeof(MPI_Op); op++) {
            for (size_t type = 0; type < sizeof numbers / sizeof(MPI_Datatype); type++)
                check_pair(win, mine, numbers[type], ops[op], false);
            for (size_t type = 0; type < sizeof truths / sizeof(MPI_Datatype); type++)
                check_pair(win, mine, truths[type], ops[op], true);
        }
        replace_a_struct(win, mine);
        free_window(mine, &win);
    }
    return finish();
}
