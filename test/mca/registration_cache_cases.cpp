// The registration cache, on every transport that needs local regions. Only a real adapter would
// move the wrong bytes, so the cases also check that a changed buffer is copied.

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "opal/system.hpp"
#include "test/mca/ports.hpp"

namespace farside::btl::test {
namespace {

constexpr std::size_t size = 256 << 10U;
constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

/// Past the C library, and any hook in it.
std::byte* map(void* place, std::size_t length, int flags = anonymous, int file = -1) {
    const long start =
        syscall(SYS_mmap, place, length, read_write, flags | (place ? MAP_FIXED : 0), file, 0);
    if (start == -1) throw std::runtime_error("mmap failed");
    return reinterpret_cast<std::byte*>(start);
}
void unmap(void* start, std::size_t length) { EXPECT_EQ(syscall(SYS_munmap, start, length), 0); }

/// Between two pages that keep it from merging with a neighbour.
struct Buffer : NonMovable {
    explicit Buffer(std::size_t bytes = size, int flags = anonymous, int file = -1)
        : length(bytes), start(map(nullptr, length + 2 * page) + page) {
        mprotect(start - page, length + 2 * page, PROT_NONE);
        map(start, length, flags, file);
    }
    ~Buffer() { unmap(start - page, length + 2 * page); }

    const std::size_t length;
    std::byte* const start;
};

/// Invalid unless it is as new as the cache needs: that of Linux 5.19, with write protection.
Descriptor open_userfaultfd() {
    Descriptor descriptor(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | 1)));
    uffdio_api api{.api = UFFD_API, .features = 0, .ioctls = 0};
    const bool is_new =
        ioctl(descriptor.get(), UFFDIO_API, &api) == 0 && (api.features & (1U << 12U)) != 0;
    return is_new ? std::move(descriptor) : Descriptor();
}

bool can_register(const Descriptor& userfaultfd, const Buffer& buffer) {
    uffdio_register request{{reinterpret_cast<std::uintptr_t>(buffer.start), buffer.length}, 2, 0};
    return ioctl(userfaultfd.get(), UFFDIO_REGISTER, &request) == 0;
}

class Cache : public OnTransport, public Pair {
protected:
    void SetUp() override {
        ONLY_IF(has_messages() && transport.devices.front()->capabilities.needs_local_region);
        if (!open_userfaultfd())
            GTEST_SKIP() << "this kernel lacks the userfaultfd that the cache needs";
        reopen("true", "64m");
        ONLY_IF(can.put != Rdma::none && can.get != Rdma::none);
    }

    void reopen(const char* wanted, const char* limit) {
        window.reset();
        ports.clear();
        const Setting cache("farside_registration_cache", wanted);
        const Setting cache_size("farside_registration_cache_size", limit);
        open_pair(*transport.component, transport.query);
        window.emplace(a->port, b->port, size);
    }

    [[nodiscard]] std::uint64_t copied() const {
        std::uint64_t total = 0;
        for (const RailTraffic& rail : a->port.traffic()) total += rail.copied;
        return total;
    }

    // These check the data, and return how much of it was copied.
    std::uint64_t put_from(std::byte* buffer) {
        const std::uint64_t before = copied();
        fill(buffer, pattern(size, ++seed_));
        check_put(*window, 0, {buffer, size});
        return copied() - before;
    }
    std::uint64_t get_into(std::byte* buffer) {
        const std::uint64_t before = copied();
        fill(window->bytes.data(), pattern(size, ++seed_));
        Done done;
        a->port.get(*peer, buffer, size, *window->remote, 0, done);
        wait(done);
        EXPECT_TRUE(holds(buffer, window->bytes));
        return copied() - before;
    }

    void cache(std::byte* buffer) {
        for (int uses = 0; put_from(buffer) > 0; ++uses)
            ASSERT_LT(uses, 200) << "it is never registered";
    }

    void expect_noticed(const char* what, const std::function<void(std::byte*)>& change) {
        SCOPED_TRACE(what);
        reopen("true", "64m");
        const Buffer buffer;
        cache(buffer.start);
        change(buffer.start);
        EXPECT_GT(put_from(buffer.start), 0U);
        get_into(buffer.start);
    }

    std::optional<Window> window;

private:
    std::uint64_t seed_ = 1000;
};

TEST_P(Cache, ABufferIsCopiedOnceAndThenGoesInPlace) {
    Bytes heap(size + 1);
    static std::array<std::byte, size> global;
    const Buffer mapped;
    for (std::byte* buffer : {mapped.start, &heap[1], global.data()}) {
        EXPECT_EQ(put_from(buffer), size);
        if (buffer != mapped.start || transport.devices.size() > 1) {
            for (int uses = 0; uses < 8; ++uses) put_from(buffer);
        }
        // A file may back the first page of the globals, and the heap may be several mappings.
        const std::size_t most = buffer == mapped.start ? 0 : 16384;
        EXPECT_LE(put_from(buffer), most);
        const std::int64_t regions = Region::object_class().live;
        EXPECT_LE(get_into(buffer), most);
        EXPECT_EQ(Region::object_class().live, regions);
    }
}

TEST_P(Cache, EveryWayToReplacePagesIsNoticed) {
    expect_noticed("munmap", [](std::byte* start) {
        unmap(start, size);
        map(start, size);
    });
    expect_noticed("MAP_FIXED on one page", [](std::byte* start) { map(start + size / 2, page); });
    expect_noticed("mremap to it", [](std::byte* start) {
        EXPECT_EQ(mremap(map(nullptr, size), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start),
                  start);
    });
    expect_noticed("mremap from it, which stays mapped", [](std::byte* start) {
        constexpr int dont_unmap = 4;
        void* moved = mremap(start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED | dont_unmap,
                             map(nullptr, size));
        unmap(moved, size);
    });
    for (const int advice : {MADV_DONTNEED, MADV_FREE}) {
        expect_noticed("madvise", [&](std::byte* start) {
            EXPECT_EQ(madvise(start + size - page, page, advice), 0);
        });
    }
    expect_noticed("shmat, which has no event", [](std::byte* start) {
        const int segment = shmget(IPC_PRIVATE, size, 0600);
        EXPECT_EQ(shmat(segment, start, SHM_REMAP), start);
        shmctl(segment, IPC_RMID, nullptr);
    });
    expect_noticed("another thread",
                   [](std::byte* start) { std::thread([&] { map(start, size); }).join(); });
    expect_noticed("a signal handler", [](std::byte* start) {
        static std::byte* place;
        place = start;
        const auto earlier =
            std::signal(SIGUSR1, [](int) { syscall(SYS_madvise, place, size, MADV_DONTNEED); });
        EXPECT_EQ(std::raise(SIGUSR1), 0);
        std::ignore = std::signal(SIGUSR1, earlier);
    });
}

TEST_P(Cache, AnEventIsNotLostAmongMoreThanTheLogHolds) {
    const Buffer buffer(2 * size);
    cache(buffer.start);
    madvise(buffer.start, page, MADV_DONTNEED);
    for (int count = 0; count < 1100; ++count) madvise(buffer.start + size, page, MADV_DONTNEED);
    EXPECT_GT(put_from(buffer.start), 0U);
}

TEST_P(Cache, AMappingThatWasReplacedInSilenceDoesNotRevive) {
    const Buffer buffer(2 * size);
    cache(buffer.start);
    const int segment = shmget(IPC_PRIVATE, 2 * size, 0600);
    ASSERT_EQ(shmat(segment, buffer.start, SHM_REMAP), buffer.start);
    shmctl(segment, IPC_RMID, nullptr);
    map(buffer.start, 2 * size);
    cache(buffer.start + size);  // which has the whole watched again
    EXPECT_GT(put_from(buffer.start), 0U);
}

TEST_P(Cache, ALoweredBreakIsNoticed) {
    const auto move_break = [](std::ptrdiff_t bytes) {
        return static_cast<std::byte*>(sbrk(bytes));
    };
    const auto room = static_cast<std::ptrdiff_t>(size + page);
    // The heap may grow above our part meanwhile, but not for long.
    for (int tries = 0; tries < 10; ++tries) {
        std::byte* const base = move_break(room);
        ONLY_IF(reinterpret_cast<std::intptr_t>(base) != -1);
        cache(base + page);
        if (move_break(0) != base + room) continue;
        move_break(-room);
        move_break(room);
        EXPECT_GT(put_from(base + page), 0U);
        return;
    }
    ADD_FAILURE() << "the heap kept growing";
}

TEST_P(Cache, AnAddressMayBeReusedBeforeItsMunmapHasReturned) {
    for (int round = 0; round < 5; ++round) {
        expect_noticed("a race", [&](std::byte* start) {
            std::jthread unmapper([&] { unmap(start, size); });
            while (mmap(start, size, read_write, anonymous | MAP_FIXED_NOREPLACE, -1, 0) != start)
                sched_yield();
            EXPECT_GT(put_from(start), 0U);
        });
    }
}

TEST_P(Cache, GuardRegionsLeaveNothingStaleByDefault) {
    reopen("auto", "64m");
    const Buffer buffer;
    for (int uses = 0; uses < 8; ++uses) put_from(buffer.start);
    const bool has_guards =
        madvise(buffer.start, page, 102) == 0 && madvise(buffer.start, page, 103) == 0;
    EXPECT_EQ(put_from(buffer.start) > 0, has_guards);
}

TEST_P(Cache, WhatAnotherProcessCanChangeIsAlwaysCopied) {
    const Descriptor file(memfd_create("buffer", MFD_CLOEXEC));
    ASSERT_EQ(ftruncate(file.get(), size), 0);
    const Buffer shared(size, MAP_SHARED, file.get());
    const Buffer private_view(size, MAP_PRIVATE, file.get());
    const Buffer inherited(size, MAP_SHARED | MAP_ANONYMOUS);
    for (const Buffer* buffer : {&shared, &private_view, &inherited}) {
        for (int uses = 0; uses < 5; ++uses) EXPECT_EQ(put_from(buffer->start), size);
        const pid_t child = fork();
        if (child == 0) {
            _exit(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, size) |
                  ftruncate(file.get(), 0) | ftruncate(file.get(), size) |
                  madvise(inherited.start, size, MADV_REMOVE));
        }
        int status = -1;
        waitpid(child, &status, 0);
        EXPECT_EQ(status, 0);
        EXPECT_EQ(get_into(buffer->start), size);
    }
}

TEST_P(Cache, AForkedChildKeepsItsCopyAndTheParentItsPages) {
    const Buffer buffer(2 * size);
    cache(buffer.start);
    const Buffer copy;  // the heap may share a page with the window, which a child can lack
    std::memcpy(copy.start, buffer.start, size);
    const ByteView before(copy.start, size);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        std::ignore = std::raise(SIGSTOP);
        _exit(holds(buffer.start, before) && munmap(buffer.start, size) == 0 ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, WUNTRACED);
    EXPECT_EQ(put_from(buffer.start), 0U);
    EXPECT_EQ(get_into(buffer.start), 0U);
    kill(child, SIGCONT);
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);

    mprotect(buffer.start, buffer.length, PROT_READ);
    mprotect(buffer.start, buffer.length, read_write);
    EXPECT_EQ(put_from(buffer.start), 0U);
}

TEST_P(Cache, NothingStaysWatchedThoughAChildHoldsTheDescriptor) {
    const Buffer buffer;
    cache(buffer.start);
    const auto child =
        static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));  // runs no fork handler
    if (child == 0) syscall(SYS_exit_group, poll(nullptr, 0, 60'000));
    window.reset();
    ports.clear();
    EXPECT_TRUE(can_register(open_userfaultfd(), buffer));
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
}

TEST_P(Cache, TheProgramsOwnUserfaultfdComesFirst) {
    const Buffer earlier;
    const Buffer later;
    cache(earlier.start);
    const Descriptor own = open_userfaultfd();
    for (int uses = 0; uses < 8; ++uses) EXPECT_EQ(put_from(later.start), size);
    EXPECT_TRUE(can_register(own, later));
    EXPECT_TRUE(can_register(own, earlier));
    EXPECT_EQ(put_from(earlier.start), size);
}

TEST_P(Cache, AMappingOfWhichAPartIsRegisteredCanStillGrow) {
    const Buffer buffer(3 * size);
    const Buffer larger(4 * size);
    cache(buffer.start + size);
    EXPECT_EQ(mremap(buffer.start, buffer.length, larger.length, MREMAP_MAYMOVE | MREMAP_FIXED,
                     larger.start),
              larger.start);
    map(buffer.start, buffer.length);
}

TEST_P(Cache, ClosedStandardInputStaysClosed) {
    const Buffer buffer;
    put_from(buffer.start);
    const Descriptor saved(dup(STDIN_FILENO));
    close(STDIN_FILENO);
    cache(buffer.start);
    EXPECT_EQ(fcntl(STDIN_FILENO, F_GETFD), -1);
    dup2(saved.get(), STDIN_FILENO);
}

TEST_P(Cache, BuffersThatDoNotAllFitTakeNoTurns) {
    ONLY_IF(transport.devices.size() == 1);
    reopen("true", "512k");
    const std::array<Buffer, 4> buffers;
    for (int round = 0; round < 5; ++round) {
        std::uint64_t total = 0;
        for (const Buffer& buffer : buffers) total += put_from(buffer.start);
        EXPECT_EQ(total, round == 0 ? 4 * size : 2 * size);
    }
    cache(buffers[3].start);  // once the others are idle, it takes the place of one
    EXPECT_EQ(put_from(buffers[0].start) + put_from(buffers[1].start), size);
}

TEST_P(Cache, FreedPagesAreUnpinnedBeforeThePortSleeps) {
    std::optional<Buffer> buffer(std::in_place);
    cache(buffer->start);
    const std::int64_t regions = Region::object_class().live;
    buffer.reset();
    until("the unpinning", [&] {
        std::ignore = a->port.prepare_to_sleep();
        return Region::object_class().live < regions;
    });
}

ON_EVERY_TRANSPORT(Cache);

}  // namespace
}  // namespace farside::btl::test
