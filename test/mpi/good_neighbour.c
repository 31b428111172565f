// Windows leave the program's signal handlers alone, start no thread that could take its signals,
// and on one node listen on loopback at most.
#define _GNU_SOURCE
#include <dirent.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>

#include "test/mpi/cells.h"

enum { MAX_DESCRIPTORS = 1024 };
static const int signals[] = {SIGHUP,  SIGINT,  SIGILL,  SIGABRT, SIGBUS, SIGFPE,
                              SIGSEGV, SIGUSR1, SIGPIPE, SIGALRM, SIGTERM};
enum { SIGNALS = sizeof signals / sizeof *signals };

static void own_handler(int number) { _Exit(128 + number); }

static void check_handlers(void) {
    for (int i = 0; i < SIGNALS; i++) {
        struct sigaction action;
        sigaction(signals[i], NULL, &action);
        EQ(action.sa_handler == own_handler ? 0 : signals[i], 0);
    }
}

static int threads_that_take(int number) {
    int count = 0;
    DIR* threads = opendir("/proc/self/task");
    for (const struct dirent* thread; (thread = readdir(threads));) {
        char text[512];
        (void)snprintf(text, sizeof text, "/proc/self/task/%s/status", thread->d_name);
        FILE* status = thread->d_name[0] == '.' ? NULL : fopen(text, "r");
        if (!status) continue;
        while (fgets(text, sizeof text, status)) {
            if (strncmp(text, "SigBlk:", 7) != 0) continue;
            count += !(strtoull(text + 7, NULL, 16) >> (number - 1) & 1);
        }
        (void)fclose(status);
    }
    closedir(threads);
    return count;
}

static bool is_loopback(const struct sockaddr_storage* address) {
    const struct sockaddr_in* v4 = (const struct sockaddr_in*)address;
    const struct sockaddr_in6* v6 = (const struct sockaddr_in6*)address;
    return address->ss_family == AF_INET ? ntohl(v4->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                                         : IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

static int sockets_open_to_the_network(void) {
    int count = 0;
    for (int socket = 0; socket < MAX_DESCRIPTORS; socket++) {
        struct sockaddr_storage address = {0};
        socklen_t size = sizeof address, option_size = sizeof(int);
        int listens = 0, type = 0;
        if (getsockname(socket, (struct sockaddr*)&address, &size) != 0) continue;
        if (address.ss_family != AF_INET && address.ss_family != AF_INET6) continue;
        getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &option_size);
        getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &option_size);
        count += (listens || type == SOCK_DGRAM) && !is_loopback(&address);
    }
    return count;
}

static bool is_on_one_node(void) {
    MPI_Comm node;
    int neighbours = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    return neighbours == ranks;
}

int main(void) {
    start(ANY_RANKS, MPI_THREAD_SINGLE);
    const bool one_node = is_on_one_node();
    // Open MPI has such threads and sockets of its own.
    const int threads_before = threads_that_take(SIGUSR1);
    const int sockets_before = sockets_open_to_the_network();
    for (int i = 0; i < SIGNALS; i++) (void)signal(signals[i], own_handler);

    for (flavor = 0; flavor < ALL_FLAVORS; flavor++) {
        Cells cells = open_cells(1);
        MPI_Win_lock_all(0, cells.win);
        EQ(fetch_cell(&cells, (rank + 1) % ranks, 0, MPI_SUM, 1), 0);
        MPI_Win_unlock_all(cells.win);
        check_handlers();
        EQ(threads_that_take(SIGUSR1), threads_before);
        if (one_node) EQ(sockets_open_to_the_network(), sockets_before);
        close_cells(&cells);
    }
    const int status = finish();
    check_handlers();
    return status || failures;
}
