#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <thread>

#include "test/btl_sm/processes.hpp"

// One case forks a process that has threads, and then starts another.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" FARSIDE_API const char* __tsan_default_options() { return "die_after_fork=0"; }

namespace farside::btl::sm::test {
namespace {

using testing::IsSubstring;

struct Block {
    Block(std::size_t bytes, unsigned number)
        : start(arena().allocate(bytes)), size(bytes), mark(static_cast<std::byte>(number)) {
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(start) % cache_line, 0U);
        std::fill_n(start, size, mark);
    }
    void check_and_free() const {
        EXPECT_EQ(std::count(start, start + size, mark), static_cast<std::ptrdiff_t>(size));
        arena().free(start);
    }

    std::byte* start;
    std::size_t size;
    std::byte mark;
};

void churn(unsigned seed) {
    std::mt19937 random(seed);
    std::vector<Block> blocks;
    for (unsigned step = 0; step < 3000; ++step) {
        if (blocks.size() < 50 || random() % 2 == 0) {
            blocks.emplace_back(random() % (std::size_t{2} << random() % 17), step);
        } else {
            std::swap(blocks[random() % blocks.size()], blocks.back());
            blocks.back().check_and_free();
            blocks.pop_back();
        }
    }
    for (const Block& block : blocks) block.check_and_free();
}

/// Gives this process a /dev/shm of its own. Anyone but root needs user namespaces for that.
bool mount_small_shm(const char* options) {
    const std::string user_map = concat(getuid(), " ", getuid(), " 1");
    const std::string group_map = concat(getgid(), " ", getgid(), " 1");
    if (unshare(CLONE_NEWNS) != 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
        std::ofstream("/proc/self/setgroups") << "deny";
        std::ofstream("/proc/self/uid_map") << user_map;
        std::ofstream("/proc/self/gid_map") << group_map;
    }
    return mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
           mount("small", "/dev/shm", "tmpfs", 0, options) == 0;
}

void use_dev_shm() { mca::set_parameter("btl_sm_backing_directory", "/dev/shm"); }

bool can_mount() {
    Child child([](const Line& parent) { parent.send(bytes_of(mount_small_shm("size=1m"))); });
    return child.line.receive<bool>();
}

void offer_block(const Line& peer) {
    const Block block(mib, 7);
    peer.send(bytes_of(arena().locate(block.start, block.size).value()));
    peer.wait();
    EXPECT_EQ(block.start[mib - 1], std::byte{8});
}

void use_block(Child& owner) {
    const auto address = owner.line.receive<SharedAddress>();
    const SharedMemory::Mapping mapping = arena().map(address, mib);
    std::byte* start = mapping.get();
    EXPECT_EQ(arena().map(address, mib).get(), start);
    EXPECT_FALSE(arena().locate(start, 1)) << "it is not in this process's arena";
    EXPECT_EQ(start[0], std::byte{7});
    start[mib - 1] = std::byte{8};
    owner.line.signal();
    owner.join();
    EXPECT_EQ(start[1], std::byte{7}) << "a mapping outlives its owner";
}

TEST(Arena, BlocksNeverOverlapAndFreedOnesMerge) {
    in_child([] {
        std::thread other(churn, 1);
        churn(2);
        other.join();
        const Footprint before = footprint();
        for (std::size_t size = 0; size < before.bytes / 2; size += 64 * kib) Block(64 * kib, 1);
        EXPECT_EQ(footprint().files, before.files);
    });
}

TEST(Arena, ManyBlocksTakeFewFiles) {
    in_child([] {
        use_dev_shm();
        for (int count = 0; count < 10'000; ++count) arena().allocate(8 * kib);
        EXPECT_EQ(footprint().files, 6U) << "of 2 to 64 MiB";
        EXPECT_GE(footprint().bytes, 80'000 * kib) << "all pages are backed";
        EXPECT_LE(footprint().bytes, 81'000 * kib);
    });
}

TEST(Arena, ZeroedBlocksAreCleanAndLargeOnesUntouched) {
    for (const bool anonymous : {true, false}) {
        in_child([&] {
            if (!anonymous) use_dev_shm();
            for (const std::size_t size : {std::size_t{100}, 128 * kib + 1, 8 * mib + 1}) {
                const Block before(64, 1);
                Block(size, 2).check_and_free();
                std::byte* block = arena().allocate_zeroed(size, false);
                const Block after(64, 3);
                EXPECT_EQ(footprint().bytes > 4 * mib, !anonymous && size > mib);
                EXPECT_EQ(std::count(block, block + size, std::byte{}),
                          static_cast<std::ptrdiff_t>(size));
                before.check_and_free();
                after.check_and_free();
            }
        });
    }
}

TEST(Arena, SteadyStateNeedsNoSystemCall) {
    in_child([] {
        arena().free(arena().allocate(kib));
        arena().free(arena().allocate_if_plentiful(mib));
        forbid({SYS_fallocate, SYS_statfs, SYS_ftruncate});
        EXPECT_NE(arena().allocate_if_plentiful(mib), nullptr);
        for (unsigned size = 1; size <= 64 * kib; size *= 2) {
            const Block first(size, 1);
            const Block second(size, 2);
            first.check_and_free();
            second.check_and_free();
        }
    });
}

TEST(Arena, LocatesOnlyItsOwnMemory) {
    in_child([] {
        std::byte* block = arena().allocate(100);
        block[10] = std::byte{7};
        EXPECT_EQ(*arena().map(arena().locate(block + 10, 90).value(), 90), std::byte{7});
        EXPECT_FALSE(arena().locate(&block, 1));
        EXPECT_FALSE(arena().locate(block, SIZE_MAX));

        SharedAddress beyond = arena().locate(block, 1).value();
        beyond.offset = UINT64_MAX;
        error_of(Status::out_of_range, [&] { arena().map(beyond, 1); });
        error_of(Status::bad_argument, [] { arena().map({}, 1); });
    });
}

TEST(Arena, ImpossibleRequestsNameTheCause) {
    in_child([] {
        EXPECT_PRED_FORMAT2(IsSubstring, "Ask for less", error_of(Status::no_memory, [] {
                                arena().allocate(std::size_t{1} << 50U);
                            }));
        use_dev_shm();
        for (const std::size_t size : {SIZE_MAX, std::size_t{1} << 50U}) {
            EXPECT_PRED_FORMAT2(IsSubstring, "/dev/shm",
                                error_of(Status::no_memory, [&] { arena().allocate(size); }));
            EXPECT_EQ(arena().allocate_if_plentiful(size), nullptr);
        }
        mca::set_parameter("btl_sm_backing_directory", "/no/such/folder");
        const std::string text = error_of(Status::no_memory, [] { arena().allocate(1); });
        EXPECT_PRED_FORMAT2(IsSubstring, "/no/such/folder", text);
        EXPECT_PRED_FORMAT2(IsSubstring, "btl_sm_backing_directory", text);
    });
}

TEST(Arena, WorksWithinALimitOnFileSize) {
    in_child([] {
        const rlimit limit{16 * mib, 16 * mib};
        ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
        Block(mib, 1).check_and_free();
        EXPECT_PRED_FORMAT2(IsSubstring, "ulimit -f",
                            error_of(Status::no_memory, [] { arena().allocate(17 * mib); }));
    });
}

TEST(Arena, SmallFileSystemServesWhatFits) {
    if (!can_mount()) GTEST_SKIP() << "needs root or user namespaces, to mount a tmpfs";
    in_child([] {
        ASSERT_TRUE(mount_small_shm("size=4m"));
        use_dev_shm();
        EXPECT_EQ(arena().allocate_if_plentiful(3 * mib), nullptr);
        std::byte* spare = arena().allocate_if_plentiful(mib);
        EXPECT_NE(spare, nullptr);
        arena().free(spare);

        std::vector<Block> blocks;
        const std::string text = error_of(Status::no_memory, [&] {
            for (;;) blocks.emplace_back(8 * kib, 1);
        });
        EXPECT_PRED_FORMAT2(IsSubstring, "--shm-size", text);
        EXPECT_GE(blocks.size() * 8 * kib, 4 * mib - 256 * kib);
        for (const Block& block : blocks) block.check_and_free();
        Block(4 * mib - 256 * kib, 2).check_and_free();
    });
}

TEST(Arena, PeerMapsThroughProc) {
    in_pair(offer_block, [](Child& owner) {
        forbid({SYS_connect});
        use_block(owner);
    });
}

TEST(Arena, PeerMapsMemoryOfAnUndumpableOwner) {
    in_pair(
        [](const Line& peer) {
            prctl(PR_SET_DUMPABLE, 0);
            peer.send(bytes_of(getpid()));
            offer_block(peer);
            prctl(PR_SET_DUMPABLE, 1);  // LeakSanitizer traces the process at its exit
        },
        [](Child& owner) {
            give_up_capabilities();
            const std::string path = concat("/proc/", owner.line.receive<pid_t>(), "/fd/2");
            EXPECT_FALSE(Descriptor(open(path.c_str(), O_PATH))) << "/proc should be closed to us";
            use_block(owner);
        });
}

TEST(Arena, WrongProcessIdLeadsToNoWrongMemory) {
    in_pair(offer_block, [](Child& owner) {
        // As between PID namespaces, where the owner's numbers mean another process's file.
        const Block own(mib, 1);
        auto address = owner.line.receive<SharedAddress>();
        address.owner = arena().locate(own.start, 1).value().owner;
        arena().map(address, mib).get()[mib - 1] = std::byte{8};
        owner.line.signal();
        own.check_and_free();
    });
}

TEST(Arena, AnotherUserIsRefused) {
    if (geteuid() != 0) GTEST_SKIP() << "needs root, to become another user";
    in_pair(offer_block, [](Child& owner) {
        const auto address = owner.line.receive<SharedAddress>();
        SharedMemory& memory = arena();
        ASSERT_EQ(seteuid(65534), 0);
        error_of(Status::unreachable, [&] { memory.map(address, mib); });
        ASSERT_EQ(seteuid(0), 0);
        memory.map(address, mib).get()[mib - 1] = std::byte{8};
        owner.line.signal();
    });
}

TEST(Arena, MappingADeadOwnersMemoryFails) {
    in_pair(offer_block, [](Child& owner) {
        const auto address = owner.line.receive<SharedAddress>();
        EXPECT_TRUE(arena().owner_is_alive(address));
        owner.kill();
        EXPECT_FALSE(arena().owner_is_alive(address));
        error_of(Status::unreachable, [&] { arena().map(address, mib); });
    });
}

bool is_mapped(std::byte* address) {
    std::byte* page = address - reinterpret_cast<std::uintptr_t>(address) % getpagesize();
    return msync(page, 1, MS_ASYNC) == 0;
}

TEST(Arena, MappedMemoryGoesWithItsOwnerOnceItIsUnused) {
    in_child([] {
        std::array<Child, 3> owners{Child(offer_block), Child(offer_block), Child(offer_block)};
        const auto map_and_kill = [](Child& owner) {
            SharedMemory::Mapping mapping = arena().map(owner.line.receive<SharedAddress>(), mib);
            owner.kill();
            return mapping;
        };
        std::array mappings{map_and_kill(owners[0]), map_and_kill(owners[1])};
        const std::array starts{mappings[0].get(), mappings[1].get()};
        EXPECT_EQ(*starts[0], std::byte{7}) << "it is still in use";
        mappings = {};
        map_and_kill(owners[2]);
        EXPECT_FALSE(is_mapped(starts[0]) && is_mapped(starts[1]))
            << "the third can take only one's place";
    });
}

TEST(Arena, AnAddressKeepsItsPageUntilItIsUnmapped) {
    in_child([] {
        mca::set_parameter("btl_sm_max_cached", "0");
        for (const std::size_t size : {64 * kib, 64 * kib + 1}) {
            const Block block(size, 7);
            std::byte* const seen =
                arena().map_for_program(arena().locate(block.start, size).value(), size).get();
            EXPECT_FALSE(is_mapped(seen));
            block.check_and_free();
            EXPECT_TRUE(!is_mapped(block.start) || block.start[size / 2] == std::byte{7});
        }
        EXPECT_LT(footprint().bytes, 100 * kib) << "the large block's pages have gone";
    });
}

TEST(Arena, AnOwnerThatEndsTakesItsIdlePagesAlong) {
    in_pair(
        [](const Line& peer) {
            const Block block(64 * kib, 7);
            peer.send(bytes_of(arena().locate(block.start, block.size).value()));
            peer.wait();
            block.check_and_free();
        },
        [](Child& owner) {
            const auto mapping = arena().map(owner.line.receive<SharedAddress>(), 64 * kib);
            owner.line.signal();
            owner.join();
            EXPECT_EQ(mapping.get()[32 * kib], std::byte{});
        });
}

TEST(Arena, ForkedChildLeavesItsParentsBlocksAlone) {
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer can't follow a thread that starts after a threaded fork";
#endif
    in_child([] {
        const Block kept(kib, 1);
        Child child([&](const Line& parent) {
            parent.wait();
            arena().free(kept.start);
            const Block own(64 * kib, 3);
        });
        const Block later(kib, 2);
        child.line.signal();
        child.join();
        kept.check_and_free();
        later.check_and_free();
    });
}

}  // namespace
}  // namespace farside::btl::sm::test
