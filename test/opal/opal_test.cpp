#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <optional>
#include <set>
#include <sstream>
#include <thread>

#include "opal/bytes.hpp"
#include "opal/error.hpp"
#include "opal/fifo.hpp"
#include "opal/free_list.hpp"
#include "opal/log.hpp"
#include "opal/system.hpp"
#include "opal/topology.hpp"

namespace farside {
namespace {

using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;

class Animal : public Object {
    OBJ_CLASS(Animal, Object);
};

class Cat : public Animal {
    OBJ_CLASS(Cat, Animal);
};

TEST(Object, LivesUntilItsLastReferenceGoes) {
    Ref<Cat> first = make<Cat>();
    Ref<Animal> second = first;
    first = {};
    EXPECT_EQ(Cat::object_class().live, 1);
    EXPECT_EQ(Animal::object_class().live, 1);
    EXPECT_EQ(live_objects(), "Cat: 1, Animal: 1");

    Ref<Animal> third = Ref<Animal>::adopt(second.detach());
    EXPECT_FALSE(second);
    third = {};
    EXPECT_EQ(live_objects(), "");
}

TEST(Object, DescribesItsClass) {
    const ObjectClass& cat = Cat::object_class();
    EXPECT_STREQ(cat.name, "Cat");
    EXPECT_EQ(cat.size, sizeof(Cat));
    EXPECT_EQ(cat.construct, nullptr);
    EXPECT_TRUE(cat.derives_from(Animal::object_class()));
    EXPECT_TRUE(cat.derives_from(Object::object_class()));
    EXPECT_FALSE(Animal::object_class().derives_from(cat));
}

TEST(Object, IsSharedByThreads) {
    std::vector<std::jthread> threads(4);
    for (Ref<Cat> cat = make<Cat>(); std::jthread & thread : threads) {
        thread = std::jthread([cat] {
            for (int i = 0; i < 10000; ++i) EXPECT_TRUE(Ref<Cat>(*cat));
        });
    }
    threads.clear();
    EXPECT_EQ(Cat::object_class().live, 0);
}

/// Counts what is out, and can be told to fail.
struct Source final : PayloadSource {
    Chunk acquire(std::size_t size) override {
        if (exhausted) fail(Status::no_memory, "cannot register");
        ++chunks;
        return {static_cast<std::byte*>(std::aligned_alloc(cache_line, size)), size, this};
    }
    void release(const Chunk& chunk) noexcept override {
        --chunks;
        std::free(chunk.data);
    }

    int chunks = 0;
    bool exhausted = false;
};

class alignas(256) Item : public FreeListItem {
    OBJ_CLASS(Item, FreeListItem);

public:
    explicit Item(const Payload& given) : payload(given) {
        if (constructions_left-- == 0) fail(Status::no_memory, "cannot construct");
    }
    ~Item() override {
        if (payload.data) *payload.data = std::byte{1};  // the payload must still be there
    }

    Payload payload;
    static inline int constructions_left = INT_MAX;
};

std::uintptr_t number_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

TEST(FreeList, BuildsItemsWithAlignedRegisteredPayloadsOfTheirOwn) {
    Source source;
    int owner = 0;
    {
        FreeList<Item> list(
            {.payload_size = 100, .chunk_items = 4, .source = &source, .owner = &owner});
        EXPECT_EQ(source.chunks, 0);
        std::set<std::uintptr_t> starts;
        for (int i = 0; i < 9; ++i) {
            const Item* item = list.get();
            EXPECT_EQ(number_of(item) % alignof(Item), 0U);
            EXPECT_EQ(number_of(item->payload.data) % cache_line, 0U);
            EXPECT_EQ(item->payload.size, 100U);
            EXPECT_EQ(item->payload.registration, &source);
            EXPECT_EQ(item->payload.owner, &owner);
            const std::uintptr_t start = number_of(item->payload.data);
            EXPECT_EQ(starts.upper_bound(start - 100), starts.lower_bound(start + 100));
            starts.insert(start);
        }
        EXPECT_EQ(source.chunks, 3);
        EXPECT_EQ(list.in_use(), 9U);
        EXPECT_EQ(Item::object_class().live, 12);
    }
    EXPECT_EQ(source.chunks, 0);
    EXPECT_EQ(Item::object_class().live, 0);
}

TEST(FreeList, ReusesTheLatestItemAndStopsAtItsLimit) {
    FreeList<Item> list({.chunk_items = 2, .max_items = 3});
    Item* first = list.get();
    Item* second = list.get();
    EXPECT_EQ(first->payload.data, nullptr);
    EXPECT_NE(list.get(), nullptr);
    EXPECT_EQ(list.get(), nullptr);
    EXPECT_EQ(list.capacity(), 3U);
    list.put(*first);
    list.put(*second);
    EXPECT_EQ(list.get(), second);
    EXPECT_EQ(list.get(), first);
}

TEST(FreeList, FailingToGrowThrowsOnlyWhenNothingCanComeBack) {
    Source source;
    FreeList<Item> list({.payload_size = 8, .chunk_items = 1, .source = &source});
    source.exhausted = true;
    EXPECT_THROW((void)list.get(), Error);
    source.exhausted = false;
    EXPECT_NE(list.get(), nullptr);
    source.exhausted = true;
    EXPECT_EQ(list.get(), nullptr);
    EXPECT_EQ(list.in_use(), 1U);
}

TEST(FreeList, AFailedConstructorLeaksNothing) {
    Source source;
    FreeList<Item> list({.payload_size = 8, .chunk_items = 4, .source = &source});
    Item::constructions_left = 2;
    EXPECT_THROW((void)list.get(), Error);
    Item::constructions_left = INT_MAX;
    EXPECT_EQ(Item::object_class().live, 0);
    EXPECT_EQ(source.chunks, 0);
    EXPECT_NE(list.get(), nullptr);
}

TEST(FreeList, RefusesWhatCannotWork) {
    EXPECT_THROW(BasicFreeList(Cat::object_class(), {}), Error);
    EXPECT_THROW(FreeList<Item>({.chunk_items = 0}), Error);
    EXPECT_THROW((void)FreeList<Item>({.payload_size = SIZE_MAX / 8}).get(), Error);
}

struct Note : FifoItem {
    std::size_t producer = 0;
    std::size_t serial = 0;
};

TEST(Fifo, KeepsEachProducersOrderAndLosesNothing) {
    constexpr std::size_t producers = 4;
    constexpr std::size_t each = 50000;
    std::vector<Note> notes(producers * each);
    Fifo<Note> fifo;
    EXPECT_EQ(fifo.pop(), nullptr);

    std::array<std::jthread, producers> threads;
    for (std::size_t producer = 0; producer < producers; ++producer) {
        threads[producer] = std::jthread([&, producer] {
            for (std::size_t serial = 0; serial < each; ++serial) {
                Note& note = notes[producer * each + serial];
                note.producer = producer;
                note.serial = serial;
                fifo.push(note);
            }
        });
    }
    std::array<std::size_t, producers> next{};
    for (std::size_t taken = 0; taken < notes.size();) {
        if (const Note* note = fifo.pop()) {
            ASSERT_EQ(note->serial, next[note->producer]++);
            ++taken;
        } else {
            sched_yield();
        }
    }
    EXPECT_TRUE(fifo.empty());
}

volatile std::sig_atomic_t signals_caught = 0;
void catch_signal(int /*number*/) { signals_caught = signals_caught + 1; }

sighandler_t handler_of(int number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    return action.sa_handler;
}

bool is_blocked(int number) {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    return sigismember(&mask, number) == 1;
}

TEST(SignalGuard, GivesBackHandlersAndTheAlternateStack) {
    std::signal(SIGUSR2, catch_signal);
    stack_t before{};
    sigaltstack(nullptr, &before);
    std::vector<char> memory(1U << 18U);
    {
        const SignalGuard guard;
        std::signal(SIGUSR2, SIG_IGN);
        std::signal(SIGHUP, catch_signal);
        const stack_t seized{memory.data(), 0, memory.size()};
        ASSERT_EQ(sigaltstack(&seized, nullptr), 0);
    }
    stack_t after{};
    sigaltstack(nullptr, &after);
    EXPECT_EQ(after.ss_sp, before.ss_sp);
    EXPECT_EQ(after.ss_flags, before.ss_flags);
    EXPECT_NE(handler_of(SIGHUP), catch_signal);
    EXPECT_EQ(std::signal(SIGUSR2, SIG_DFL), catch_signal);
}

TEST(SignalGuard, KeepsSignalsFromNewThreadsAndDeliversThemAfterwards) {
    std::signal(SIGUSR2, catch_signal);
    signals_caught = 0;
    {
        const SignalGuard guard;
        std::jthread([] {
            EXPECT_TRUE(is_blocked(SIGINT));
            EXPECT_FALSE(is_blocked(SIGSEGV));
        }).join();
        std::raise(SIGUSR2);
        EXPECT_EQ(signals_caught, 0);
    }
    EXPECT_FALSE(is_blocked(SIGINT));
    EXPECT_EQ(signals_caught, 1);
    std::signal(SIGUSR2, SIG_DFL);
}

TEST(SignalGuard, ALaterGuardDoesNotAdoptALibrarysHandler) {
    std::atomic<int> step = 0;
    std::optional<SignalGuard> first(std::in_place);
    std::signal(SIGUSR2, catch_signal);
    std::jthread other([&] {
        const SignalGuard second;
        for (step = 1; step != 2;) sched_yield();
    });
    while (step != 1) sched_yield();
    first.reset();
    step = 2;
    other.join();
    EXPECT_EQ(handler_of(SIGUSR2), SIG_DFL);
}

TEST(System, ADescriptorIsClosedOnceByItsLastOwner) {
    Descriptor first(open("/dev/null", O_RDONLY));
    const int number = first.get();
    {
        const Descriptor second = std::move(first);
        first = Descriptor();
        EXPECT_NE(fcntl(number, F_GETFD), -1);
    }
    EXPECT_EQ(fcntl(number, F_GETFD), -1);
}

TEST(System, RandomWordsUseEveryBit) {
    std::uint64_t ones = 0;
    std::uint64_t zeroes = 0;
    for (int i = 0; i < 64; ++i) {
        const std::uint64_t word = random_word();
        ones |= word;
        zeroes |= ~word;
    }
    EXPECT_EQ(ones & zeroes, UINT64_MAX);
}

TEST(Error, SaysWhatFailed) {
    try {
        fail(Status::bad_rank, "rank ", 7, " of ", 4U, ": ", errno_text(ENOENT));
    } catch (const Error& error) {
        EXPECT_EQ(error.status(), Status::bad_rank);
        EXPECT_STREQ(error.what(), "rank 7 of 4: No such file or directory");
    }
    std::set<std::string> descriptions;
    const auto count = static_cast<std::size_t>(Status::peer_failed) + 1;
    for (std::size_t i = 0; i <= count; ++i) descriptions.insert(describe(static_cast<Status>(i)));
    EXPECT_EQ(descriptions.size(), count + 1);
}

TEST(Log, IndentsWarningsAndExplainsOnlyWhenAsked) {
    CaptureStderr();
    warn("what failed:\nwhy\n");
    set_log_identity("rank 3 (here)");
    set_verbosity(Topic::osc, 0);
    set_verbosity(Topic::btl, 10);
    explain(Topic::osc, "hidden");
    explain(Topic::btl, "chose ", 2, " rails");
    set_verbosity(Topic::btl, 0);
    EXPECT_EQ(GetCapturedStderr(),
              "farside: what failed:\n  why\nfarside: rank 3 (here): btl: chose 2 rails\n");
}

/// Runs `check` in a new process: both verbosity and the topology are read once.
template <class Check>
void expect_in_new_process(Check check) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(_exit(check() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(Log, FollowsOpenMpisVariables) {
    expect_in_new_process([] {
        setenv("OMPI_MCA_btl_base_verbose", "info", 1);
        setenv("OMPI_MCA_osc_base_verbose", "0", 1);
        return is_verbose(Topic::btl) && !is_verbose(Topic::osc);
    });
}

TEST(Topology, NamesThisNode) {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), name.size());
    EXPECT_EQ(host_name(), name.data());
    setenv("FIRST_PROCESS_NODE", concat(node_id()).c_str(), 0);
    expect_in_new_process([] { return concat(node_id()) == std::getenv("FIRST_PROCESS_NODE"); });
}

/// hwloc's notation for a set of processors, each below 1024.
std::string processors(std::initializer_list<int> members) {
    std::array<unsigned, 32> words{};
    for (const int member : members) words[member / 32] |= 1U << (member % 32);
    std::ostringstream text;
    for (int i = 31; i >= 0; --i) text << "0x" << std::hex << words[i] << (i > 0 ? "," : "");
    return concat(" cpuset=\"", text.str(), "\" complete_cpuset=\"", text.str(),
                  R"(" nodeset="0x1" complete_nodeset="0x1")");
}

/// A machine with two packages, each with one processor and one adapter.
std::string two_packages(int near) {
    const auto package = [](int processor, const char* adapter) {
        const std::string place = concat(" os_index=\"", processor, "\"", processors({processor}));
        return concat(R"(<object type="Package")", place, R"(><object type="PU")", place,
                      R"(/><object type="OSDev" osdev_type="3" name=")", adapter,
                      R"("/></object>)");
    };
    const std::string both = " os_index=\"0\"" + processors({near, near + 1});
    return concat(R"(<topology version="2.0"><object type="Machine")", both,
                  R"(><object type="NUMANode")", both, "/>", package(near, "near0"),
                  package(near + 1, "far0"), "</object></topology>");
}

TEST(Topology, RanksDevicesByTheirDistanceFromOurCores) {
    expect_in_new_process([] {
        const int processor = sched_getcpu();
        cpu_set_t binding{};
        CPU_SET(processor, &binding);
        sched_setaffinity(0, sizeof binding, &binding);

        const Descriptor file(memfd_create("topology", 0));
        dprintf(file.get(), "%s\n", two_packages(processor).c_str());
        setenv("HWLOC_XMLFILE", concat("/proc/self/fd/", file.get()).c_str(), 1);
        setenv("HWLOC_THISSYSTEM", "1", 1);
        return device_distance("near0") == 0 && device_distance("far0") == 1 &&
               device_distance("unknown0") == UINT_MAX;
    });
}

}  // namespace
}  // namespace farside
