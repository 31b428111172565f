// two-sided [LARGEST]
//
// Checks sends and collectives, with messages of up to LARGEST bytes (default 64m; floods and
// loops shrink with it), on two ranks or more. Neighbours in a ring talk to each other.

#include <mpi.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <span>
#include <thread>
#include <vector>

#include "mca/parameter.hpp"
#include "opal/object.hpp"

namespace {

using Buffer = std::vector<unsigned char>;
using Span = std::span<unsigned char>;

int rank, ranks, left, right;
int largest = 64 << 20;

void require(bool holds, const char* what, long detail = 0) {
    if (holds) return;
    (void)std::fprintf(stderr, "two-sided: rank %d: wrong %s (%ld)\n", rank, what, detail);
    std::_Exit(1);
}

/// Has no period that a misplaced fragment could hide in.
unsigned char pattern(int sender, int seed, std::size_t index) {
    return static_cast<unsigned char>(((index + 1) * 2654435761U >> 24) + sender * 31 + seed * 7);
}

void fill(Span data, int seed) {
    for (std::size_t i = 0; i < data.size(); ++i) data[i] = pattern(rank, seed, i);
}

void verify(Span data, int sender, int seed, const char* what) {
    std::size_t right_so_far = 0;
    while (right_so_far < data.size() &&
           data[right_so_far] == pattern(sender, seed, right_so_far)) {
        ++right_so_far;
    }
    require(right_so_far == data.size(), what, static_cast<long>(data.size()));
}

/// Sends `out` to the right while `in` comes from the left.
void shift(Span out, Span in, int tag, const char* what, decltype(&MPI_Isend) send = MPI_Isend) {
    const int size = static_cast<int>(out.size());
    fill(out, tag);
    MPI_Request request;
    MPI_Status status;
    send(out.data(), size, MPI_BYTE, right, tag, MPI_COMM_WORLD, &request);
    MPI_Recv(in.data(), size, MPI_BYTE, left, tag, MPI_COMM_WORLD, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    int received = -1;
    MPI_Get_count(&status, MPI_BYTE, &received);
    require(received == size, "length", size);
    verify(in, left, tag, what);
}

void sizes() {
    Buffer out(largest + 1);
    Buffer in(largest + 4);
    int tag = 0;
    const auto exchange = [&](std::size_t size, decltype(&MPI_Isend) send) {
        if (size > static_cast<std::size_t>(largest)) return;
        const unsigned char guard = in[size + 3];
        shift(Span(out).subspan(1, size), Span(in).subspan(3, size), ++tag, "message", send);
        require(in[size + 3] == guard, "byte after the message", static_cast<long>(size));
    };
    exchange(0, MPI_Issend);
    // Protocols change a few headers' length either side of a power of two.
    for (std::size_t size = 1; size <= static_cast<std::size_t>(largest); size *= 2) {
        exchange(size, MPI_Isend);
        if (size > 128 << 10) continue;
        exchange(size - 1, MPI_Isend);
        exchange(size + 1, MPI_Issend);
        if (size < 4096) continue;
        for (std::size_t near = size - 96; near < size + 64; near += 16) exchange(near, MPI_Isend);
    }
}

/// Every third int, packed on one side, on the other, and on both.
void derived_types() {
    for (const int count : {1, 500, 5000, std::min(largest, 8 << 20) / 12}) {
        MPI_Datatype strided;
        MPI_Type_vector(count, 1, 3, MPI_INT, &strided);
        MPI_Type_commit(&strided);
        for (const auto& [out_step, in_step] : {std::pair{3, 1}, {1, 3}, {3, 3}}) {
            std::vector<int> out(3 * count);
            std::vector<int> in(3 * count, -1);
            std::iota(out.begin(), out.end(), rank);
            MPI_Sendrecv(out.data(), out_step == 1 ? count : 1, out_step == 1 ? MPI_INT : strided,
                         right, 0, in.data(), in_step == 1 ? count : 1,
                         in_step == 1 ? MPI_INT : strided, left, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
            for (int i = 0; i < 3 * count; ++i) {
                const bool sent = i % in_step == 0 && i / in_step < count;
                require(in[i] == (sent ? left + i / in_step * out_step : -1), "strided data", i);
            }
        }
        MPI_Type_free(&strided);
    }
}

/// All are sent before any is received. At full size that is more than ob1's 16-bit sequence
/// numbers could put back in order.
void flood() {
    const int count = std::max(largest >> 10, 1500) + 4500 * (largest >= 64 << 20);
    const auto size_of = [](int i) { return i % 500 == 0 ? 70000 : i % 50 == 0 ? 3000 : i % 40; };
    std::vector<Buffer> out(count);
    std::vector<MPI_Request> requests(count);
    for (int i = 0; i < count; ++i) {
        out[i].resize(size_of(i));
        fill(out[i], i);
        MPI_Isend(out[i].data(), size_of(i), MPI_BYTE, right, i, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Probe(left, count - 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; ++i) {
        Buffer in(size_of(i));
        MPI_Status status;
        MPI_Recv(in.data(), size_of(i), MPI_BYTE, left, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        require(status.MPI_TAG == i, "order in a flood", i);
        verify(in, left, i, "message in a flood");
    }
    MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
}

void collectives() {
    for (const int count : {1, 3000, std::min(largest, 2 << 20) / 4 / ranks}) {
        std::vector<int> out(count * ranks);
        std::vector<int> in(out.size());
        std::iota(out.begin(), out.end(), rank);

        MPI_Request request;
        MPI_Iallreduce(out.data(), in.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; ++i) {
            require(in[i] == ranks * i + ranks * (ranks - 1) / 2, "sum", i);
        }
        MPI_Alltoall(out.data(), count, MPI_INT, in.data(), count, MPI_INT, MPI_COMM_WORLD);
        for (int i = 0; i < count * ranks; ++i) {
            require(in[i] == i / count + rank * count + i % count, "all-to-all", i);
        }
        MPI_Bcast(out.data(), count, MPI_INT, ranks - 1, MPI_COMM_WORLD);
        for (int i = 0; i < count; ++i) require(out[i] == ranks - 1 + i, "broadcast", i);
    }
}

void threads() {
    const int rounds = largest >= 64 << 20 ? 100 : 12;
    std::vector<std::jthread> team;
    team.reserve(4);
    for (int tag = 0; tag < 4; ++tag) {
        team.emplace_back([=] {
            for (int round = 0; round < rounds; ++round) {
                Buffer out(std::min(largest, round % 4 == 3 ? 300000 : 1 + round * 211));
                Buffer in(out.size());
                shift(out, in, tag, "message between threads");
            }
        });
    }
}

/// New pages at an old address, by raw system calls, which no library's hook sees.
void remapped_buffers() {
    const std::size_t size = std::min(largest, 1 << 20);
    long address = 0;
    for (int round = 0; round < 4; ++round) {
        if (address) require(syscall(SYS_munmap, address, 2 * size) == 0, "munmap");
        address = syscall(SYS_mmap, address, 2 * size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
        require(address != -1, "mmap");
        auto* start = reinterpret_cast<unsigned char*>(address);
        shift({start, size}, {start + size, size}, round, "message in remapped memory");
    }

    // Constants can't be registered for writing.
    const Span constant(reinterpret_cast<unsigned char*>(address), size);
    Buffer in(size);
    fill(constant, 9);
    require(mprotect(constant.data(), size, PROT_READ) == 0, "mprotect");
    MPI_Sendrecv(constant.data(), static_cast<int>(size), MPI_BYTE, right, 0, in.data(),
                 static_cast<int>(size), MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    verify(in, left, 9, "message from read-only memory");
    munmap(constant.data(), 2 * size);
}

/// What has no name in /dev/shm can't outlive a SIGKILL.
void ucx_memory_is_unlinked() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        require(line.find("/ucx_shm") == std::string::npos || line.ends_with("(deleted)"),
                line.c_str());
    }
}

constexpr int seizable_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGHUP, SIGINT, SIGTERM};

void own_handler(int number) { std::_Exit(128 + number); }

void handlers_are_ours() {
    for (const int number : seizable_signals) {
        require(std::signal(number, own_handler) == own_handler, "handler of a signal", number);
    }
}

}  // namespace

int main(int argc, char** argv) {
    if (argc > 1) {
        const std::uint64_t wanted = farside::mca::parse_number(argv[1]).value_or(0);
        require(wanted >= 4096 && wanted <= 1 << 30, "LARGEST: give from 4k to 1g");
        largest = static_cast<int>(wanted);
    }
    for (const int number : seizable_signals) (void)std::signal(number, own_handler);

    int level = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    require(level == MPI_THREAD_MULTIPLE, "thread level", level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(ranks > 1, "number of ranks", ranks);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;

    for (const auto part : {sizes, derived_types, flood, collectives, threads, remapped_buffers,
                            ucx_memory_is_unlinked, handlers_are_ours}) {
        part();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();

    const std::string leaked = farside::live_objects();
    require(leaked.empty(), ("live objects: " + leaked).c_str());
    if (rank == 0) std::puts("two-sided: passed");
}
