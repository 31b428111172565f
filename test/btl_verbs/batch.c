// verbs-batch MODULE...
//
// Runs several MPI programs, each built as a shared object, in one job: starting a job is what
// takes the time under emulation. Their MPI_Init_thread and MPI_Finalize are the ones below.

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
    (void)argc, (void)argv, (void)required;
    return PMPI_Query_thread(provided);
}

int MPI_Finalize(void) {
    PMPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    return PMPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
    int provided = 0;
    int rank = 0;
    int failed = 0;
    PMPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 1; i < argc; ++i) {
        void* module = dlopen(argv[i], RTLD_NOW);
        int (*program)(void) = module ? (int (*)(void))dlsym(module, "main") : NULL;
        if (!program) {
            (void)fprintf(stderr, "verbs-batch: %s\n", dlerror());
            return PMPI_Abort(MPI_COMM_WORLD, 2);
        }
        const double start = PMPI_Wtime();
        const int status = program();
        failed |= status;
        if (rank == 0) {
            printf("%s: %s (%.1f s)\n", argv[i], status ? "failed" : "passed",
                   PMPI_Wtime() - start);
            (void)fflush(stdout);
        }
    }
    PMPI_Finalize();
    return failed;
}
