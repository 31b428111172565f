// Prints what a program without windows can see of its own process, for comparing with and without
// Farside.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "test/mpi/check.h"

static int entries_in(const char* path) {
    int count = 0;
    DIR* folder = opendir(path);
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

// Those that hold `word`.
static int lines_in(const char* path, const char* word) {
    char line[4096];
    int count = 0;
    FILE* file = fopen(path, "r");
    while (fgets(line, sizeof line, file)) count += strstr(line, word) != NULL;
    (void)fclose(file);
    return count;
}

int main(void) {
    start(1, MPI_THREAD_SINGLE);
    void* memory = NULL;
    MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &memory);
    printf("descriptors %d\nthreads %d\n", entries_in("/proc/self/fd"),
           entries_in("/proc/self/task"));
    printf("shared mappings %d\n", lines_in("/proc/self/maps", " rw-s "));
    printf("C++ runtime %d\n", lines_in("/proc/self/maps", "libstdc++") != 0);
    for (int resource = 0; resource < RLIMIT_NLIMITS; resource++) {
        struct rlimit limit;
        getrlimit(resource, &limit);
        printf("limit %d %lu\n", resource, (unsigned long)limit.rlim_cur);
    }
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        Dl_info owner = {0};
        sigaction(number, NULL, &action);
        dladdr((void*)action.sa_handler, &owner);
        printf("signal %d %d %s\n", number, sigismember(&blocked, number),
               owner.dli_fname                ? owner.dli_fname
               : action.sa_handler == SIG_IGN ? "ignored"
                                              : "default");
    }
    const char* symbols[] = {"MPI_Session_init", "MPI_Put_c", "__cxa_throw", "_Znwm"};
    for (int i = 0; i < 4; i++)
        printf("symbol %s %d\n", symbols[i], dlsym(RTLD_DEFAULT, symbols[i]) != NULL);
    for (char** entry = environ; *entry; entry++)
        printf("variable %.*s\n", (int)strcspn(*entry, "="), *entry);
    MPI_Free_mem(memory);
    return finish();
}
