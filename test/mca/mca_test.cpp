#include <dlfcn.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "mca/btl.hpp"
#include "mca/selection.hpp"
#include "mca/settings.hpp"

namespace farside::mca {
namespace {

namespace fs = std::filesystem;
using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;
using Words = std::vector<std::string>;

#define EXPECT_CONTAINS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

template <class Action>
std::string error_of(Action action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "no error";
}

TEST(Spelling, OfNumbers) {
    for (const char* text : {"65536", "64k", "64K", "64KiB", "64kb", " 64 k "}) {
        EXPECT_EQ(parse_number(text), 65536U) << text;
    }
    EXPECT_EQ(parse_number("0"), 0U);
    EXPECT_EQ(parse_number("1m"), 1U << 20U);
    EXPECT_EQ(parse_number("5G"), 5ULL << 30U);
    EXPECT_EQ(parse_number("18446744073709551615"), UINT64_MAX);
    for (const char* text : {"", "k", "-1", "1.5k", "64q", "64kk", "6 4", "0x10",
                             "18446744073709551616", "17179869184g"}) {
        EXPECT_EQ(parse_number(text), std::nullopt) << text;
    }
}

TEST(Spelling, OfFlags) {
    for (const char* text : {"true", "TRUE", "1", "Yes", " on "}) {
        EXPECT_EQ(parse_flag(text), true) << text;
    }
    for (const char* text : {"false", "False", "0", "NO", "off"}) {
        EXPECT_EQ(parse_flag(text), false) << text;
    }
    for (const char* text : {"", "2", "maybe", "truest"}) {
        EXPECT_EQ(parse_flag(text), std::nullopt) << text;
    }
}

TEST(Spelling, OfLists) {
    EXPECT_EQ(parse_list("a, b ,\tc;d,,"), (Words{"a", "b", "c;d"}));
    EXPECT_EQ(parse_list(" "), Words{});
}

TEST(Spelling, OfDurations) {
    constexpr Duration timeout{{"test_timeout", "120", ""}};
    const auto seconds = [&](const char* text) {
        set_parameter(timeout.name, text);
        return timeout.get().count();
    };
    for (const char* text :
         {"600", "600s", "600 sec", "600 Seconds", "10m", "10 min", "10mins", "600000ms"}) {
        EXPECT_EQ(seconds(text), 600) << text;
    }
    EXPECT_EQ(seconds("1.5h"), 5400);
    EXPECT_EQ(seconds("2 hrs"), 7200);
    EXPECT_EQ(seconds("1d"), 86400);
    EXPECT_EQ(seconds("0"), 0);
    for (const char* text : {"", "1k", "-1", "0.5", "10ms", "nan", "inf", "1e9", "10:00"}) {
        EXPECT_CONTAINS(timeout.objection_to(text), "whole number of seconds") << text;
    }
}

TEST(Spelling, OfOutputs) {
    constexpr Output report{{"test_report", "0", ""}};
    const auto read = [&](const char* text) {
        set_parameter(report.name, text);
        return std::pair(report.get().wanted, report.get().file);
    };
    for (const char* text : {"1", "\"1\"", "'yes' # why", "1 # comment", "TRUE\r"}) {
        EXPECT_EQ(read(text), std::pair(true, std::string())) << text;
    }
    EXPECT_EQ(read("off"), std::pair(false, std::string()));
    EXPECT_EQ(read("run.json\r").second, "run.json");
    EXPECT_EQ(read("\"run #2.json\"").second, "run #2.json");
    for (const char* name : {"report", "out", "res", "run#2", "./ture"})
        EXPECT_EQ(read(name).second, name);
    for (const char* slip : {"ture", "tru", "flase", "Fales", "yse", "offf", "2"}) {
        EXPECT_CONTAINS(report.objection_to(slip), concat("write ./", slip));
    }
}

TEST(Parameter, IsFoundInCapitalsAndUnderEitherPrefix) {
    constexpr Text colour{{"paint_colour", "red", ""}};
    add_file_settings({{"paint_colour", {"grey", "a file"}}});
    EXPECT_EQ(colour.get(), "grey");
    for (const char* name : {"FARSIDE_MCA_PAINT_COLOUR", "FARSIDE_MCA_paint_colour",
                             "OMPI_MCA_PAINT_COLOUR", "OMPI_MCA_paint_colour"}) {
        setenv(name, name, 1);
        EXPECT_EQ(colour.get(), name);
    }
}

TEST(Parameter, TakesTheHostsValueThenTheEnvironmentsThenTheDefault) {
    constexpr List colours{{"test_colours", "red, green", ""}};
    EXPECT_EQ(user_setting("test_colours"), std::nullopt);
    EXPECT_EQ(colours.get(), (Words{"red", "green"}));
    setenv("OMPI_MCA_test_colours", "blue", 1);
    EXPECT_EQ(colours.get(), Words{"blue"});
    set_parameter("test_colours", "");
    EXPECT_EQ(colours.get(), Words{});
    set_parameter("test_colours", std::nullopt);
    EXPECT_EQ(Text{colours}.get(), "blue");
    unsetenv("OMPI_MCA_test_colours");
}

TEST(Parameter, ABadValueEarnsOneWarningAndGivesTheDefault) {
    constexpr Number size{{"test_size", "1k", ""}, 16, 4096};
    constexpr Flag fast{{"test_fast", "true", ""}};
    CaptureStderr();
    set_parameter("test_size", "4k");
    EXPECT_EQ(size.get(), 4096U);
    set_parameter("test_size", "4097");
    EXPECT_EQ(size.get(), 1024U);
    EXPECT_EQ(size.get(), 1024U);
    set_parameter("test_fast", "very");
    EXPECT_TRUE(fast.get());
    EXPECT_EQ(GetCapturedStderr(),
              "farside: ignoring test_size=\"4097\": it must be a number from 16 to 4096 (k, m or "
              "g may follow it).\n  Using the default, 1k.\n"
              "farside: ignoring test_fast=\"very\": it must be true or false.\n"
              "  Using the default, true.\n");
}

TEST(Parameter, AnUnknownNameWithOurPrefixIsNamedOnce) {
    constexpr Flag known{{"btl_test_known", "0", ""}};
    const std::array<const Parameter*, 1> all{&known};
    for (const char* name : {"btl_test_known", "btl_test_knownn", "btl_other_thing"}) {
        setenv(concat("OMPI_MCA_", name).c_str(), "a=b", 1);
    }
    CaptureStderr();
    warn_of_unknown_parameters("btl_test_", all);
    warn_of_unknown_parameters("btl_test_", all);
    EXPECT_EQ(GetCapturedStderr(),
              "farside: ignoring btl_test_knownn: there is no such parameter. farside-info lists "
              "those there are.\n");
}

/// Two folders on the plugin path. A loaded plugin stays, so each test uses names of its own.
class Plugins : public testing::Test {
protected:
    Plugins() {
        fs::create_directories(first);
        fs::create_directories(second);
        set_parameter("farside_component_path",
                      concat(first.native(), "::/no/such/folder:", second.native()));
    }
    ~Plugins() override {
        set_parameter("farside_component_path", std::nullopt);
        fs::remove_all(root);
    }

    static fs::path file(const fs::path& folder, std::string_view name) {
        return folder / concat("farside_btl_", name, ".so");
    }
    static void install(const fs::path& folder, std::string_view name) {
        const fs::path build = fs::read_symlink("/proc/self/exe").parent_path();
        fs::copy_file(build / ".libs/test_plugin.so", file(folder, name));
    }

    /// Why loading fails, which must also have been reported, once.
    static std::string fault_of(std::string_view name) {
        CaptureStderr();
        std::string fault = error_of([&] { btl::load_component(name); });
        EXPECT_EQ(error_of([&] { btl::load_component(name); }), fault);
        EXPECT_EQ(GetCapturedStderr(), concat("farside: ", fault, "\n"));
        return fault;
    }

    const fs::path root = fs::absolute(concat("plugins-", getpid()));
    const fs::path first = root / "first";
    const fs::path second = root / "second";
};

TEST_F(Plugins, AreLoadedOnceWhateverTheThreads) {
    install(second, "good7");
    std::array<btl::Component*, 4> loaded{};
    {
        std::vector<std::jthread> threads;
        threads.reserve(loaded.size());
        for (auto& slot : loaded)
            threads.emplace_back([&] { slot = &btl::load_component("good7"); });
    }
    for (const btl::Component* component : loaded) EXPECT_EQ(component, loaded[0]);
    EXPECT_EQ(loaded[0]->priority(), 7);
}

TEST_F(Plugins, LeaveTheApplicationItsSignalsAndKeepTheirSymbols) {
    install(first, "seizing");
    std::signal(SIGUSR1, SIG_DFL);
    btl::load_component("seizing");
    EXPECT_EQ(std::signal(SIGUSR1, SIG_DFL), SIG_DFL);
    EXPECT_EQ(dlsym(RTLD_DEFAULT, "farside_component"), nullptr);
}

TEST_F(Plugins, MayLoadOneAnother) {
    install(first, "nesting");
    install(first, "nested");
    EXPECT_NO_THROW(btl::load_component("nesting"));
}

TEST_F(Plugins, AreListedWithoutBeingOpened) {
    for (const char* name :
         {"farside_x_b.so", "farside_x_a.so", "farside_x_c.la", "farside_y_d.so"}) {
        std::ofstream(first / name) << "not a library";
    }
    std::ofstream(second / "farside_x_a.so") << "not a library";
    EXPECT_EQ(installed_components("x"), (Words{"a", "b"}));
}

TEST_F(Plugins, AMissingOneIsExplained) {
    EXPECT_CONTAINS(error_of([] { btl::load_component("absent"); }),
                    "there is no farside_btl_absent.so in " + first.native());
    EXPECT_CONTAINS(error_of([] { btl::load_component("../sm"); }), "is a path");
}

TEST_F(Plugins, AMismatchedOneIsReported) {
    install(first, "newer");
    EXPECT_CONTAINS(fault_of("newer"),
                    concat("interface ", abi_version + 1, ", not ", abi_version));
    install(first, "renamed");
    EXPECT_CONTAINS(fault_of("renamed"), "name it farside_btl_original.so");
}

TEST_F(Plugins, ABrokenOneIsReported) {
    std::ofstream(file(first, "text")) << std::string(100, 'x');
    EXPECT_CONTAINS(fault_of("text"), "invalid ELF header");

    install(first, "short");
    fs::resize_file(file(first, "short"), 5000);
    EXPECT_CONTAINS(fault_of("short"), "cut short");

    install(first, "failing");
    EXPECT_CONTAINS(fault_of("failing"), "its constructor failed");

    Dl_info library{};
    ASSERT_NE(dladdr(reinterpret_cast<void*>(&getppid), &library), 0);
    fs::create_symlink(library.dli_fname, file(first, "foreign"));
    EXPECT_CONTAINS(fault_of("foreign"), "not a Farside plugin");
}

TEST_F(Plugins, ABrokenOneIsPassedOverForALaterOne) {
    std::ofstream(file(first, "twice3")) << "not a library";
    install(second, "twice3");
    CaptureStderr();
    EXPECT_EQ(btl::load_component("twice3").priority(), 3);
    EXPECT_CONTAINS(GetCapturedStderr(), "cannot use " + file(first, "twice3").native());
}

/// The networks in order: "*" marks those asked for.
std::string networks_of(std::string_view list) {
    std::string text;
    for (const Candidate& network : transport_policy(list).networks) {
        text += concat(text.empty() ? "" : " ", network.name, network.named ? "*" : "");
    }
    return text;
}

TEST(Selection, FollowsOpenMpisListSyntax) {
    EXPECT_EQ(networks_of(""), "verbs uct ofi tcp");
    EXPECT_EQ(networks_of("^uct,openib,ofi"), "verbs tcp");
    EXPECT_EQ(networks_of(" ^tcp"), "verbs uct ofi");
    EXPECT_EQ(networks_of("self, tcp, uct"), "uct* tcp*");
    EXPECT_EQ(networks_of("self,vader"), "");
    EXPECT_CONTAINS(error_of([] { transport_policy("self,^tcp"); }), "\"self,^tcp\" is not a list");
    EXPECT_THROW(ComponentList("^a,^b"), Error);
}

TEST(Selection, OpenMpisNamesForHardwareAllowOurTransportsForIt) {
    EXPECT_EQ(networks_of("self,vader,openib"), "verbs*");
    EXPECT_EQ(networks_of("self,usnic,tcp"), "ofi* tcp*");
}

TEST(Selection, LibfabricOffersSocketsOnlyIfNamedOrIfTcpIsExcluded) {
    const auto fabric_only = [](std::string_view list) {
        const std::vector<Candidate> networks = transport_policy(list).networks;
        return std::ranges::find(networks, "ofi", &Candidate::name)->fabric_only;
    };
    EXPECT_TRUE(fabric_only(""));
    EXPECT_FALSE(fabric_only("self,ofi,tcp"));
    EXPECT_FALSE(fabric_only("^tcp"));
}

TEST(Selection, SharedMemoryGoesByAnyOfItsNames) {
    for (const char* list : {"", "self,vader", "sm", "smcuda", "^tcp"}) {
        EXPECT_TRUE(transport_policy(list).shared_memory_allowed) << list;
    }
    for (const char* list : {"self,tcp", "^vader", "^sm"}) {
        EXPECT_FALSE(transport_policy(list).shared_memory_allowed) << list;
    }
    EXPECT_TRUE(transport_policy("vader").shared_memory.named);
    EXPECT_FALSE(transport_policy("^tcp").shared_memory.named);
}

TEST_F(Plugins, OfOtherPeopleAreRankedByPriority) {
    install(first, "best99");
    install(second, "middling30");
    std::ofstream(file(first, "broken")) << "not a library";
    std::ofstream(file(first, "ofi")) << "ours, so not to be opened yet";
    CaptureStderr();
    EXPECT_EQ(networks_of("^broken"), "best99 verbs uct middling30 ofi tcp");
    EXPECT_EQ(GetCapturedStderr(), "");

    CaptureStderr();
    EXPECT_EQ(networks_of("broken,tcp,middling30"), "middling30* tcp* broken*");
    EXPECT_THROW(transport_policy("broken").networks.at(0).load(), Error);
    EXPECT_CONTAINS(GetCapturedStderr(), "farside_btl_broken.so");
}

TEST(Selection, RanksOurNetworksAsTheyRankThemselves) {
    const Words installed = installed_components("btl");
    using Ranked = std::pair<const char*, int>;
    for (const auto& [name, priority] :
         {Ranked{"sm", 100}, {"verbs", 60}, {"uct", 40}, {"ofi", 20}}) {
        if (std::count(installed.begin(), installed.end(), name) == 0) continue;  // optional
        EXPECT_EQ(btl::load_component(name).priority(), priority) << name;
    }
}

/// A context that overrides only what it must.
class Minimal : public btl::Context {
public:
    [[nodiscard]] Bytes address() const override { return {}; }
    [[nodiscard]] bool reaches(ByteView /*address*/) const override { return true; }
    btl::Endpoint& connect(ByteView /*address*/) override { return peer_; }
    btl::Fragment* allocate(std::size_t /*size*/) override { return nullptr; }
    void release(btl::Fragment& /*fragment*/) noexcept override {}
    btl::Posted send(btl::Endpoint& /*peer*/, btl::Fragment& /*fragment*/) noexcept override {
        return btl::Posted::try_again;
    }
    unsigned progress() noexcept override { return 0; }
    [[nodiscard]] bool busy() const noexcept override { return false; }

private:
    btl::Endpoint peer_;
};

TEST(ContextDefaults, RefuseRdma) {
    struct Unexpected final : btl::Completion {
        void complete(const btl::Failure& /*failure*/) noexcept override { ADD_FAILURE(); }
    } done;
    Minimal context;
    btl::Endpoint& peer = context.connect({});
    std::uint64_t result = 0;
    EXPECT_EQ(context.put(peer, {}, {}, done), btl::Posted::failed);
    EXPECT_EQ(context.get(peer, {}, {}, done), btl::Posted::failed);
    EXPECT_EQ(context.atomic(peer, {}, {}, result, done), btl::Posted::failed);
    EXPECT_EQ(context.last_failure().status, Status::unsupported);
    EXPECT_THROW(context.allocate_region(8), Error);
    EXPECT_THROW(context.import_key(peer, {}), Error);
}

TEST(ContextDefaults, AnAllocatedRegionOutlivesItsRegistration) {
    struct Touching final : btl::Region {
        ~Touching() override { EXPECT_EQ(start[size - 1], std::byte{0}); }
    };
    struct Registering final : Minimal {
        Ref<btl::Region> register_memory(std::byte* start, std::size_t size,
                                         btl::Access access) override {
            EXPECT_EQ(access, btl::Access::remote);
            Ref<btl::Region> region = make<Touching>();
            region->start = start;
            region->size = size;
            return region;
        }
    } context;
    EXPECT_EQ(context.allocate_region(10000)->size, 10000U);
    EXPECT_THROW(context.allocate_region(SIZE_MAX / 2), Error);
}

}  // namespace
}  // namespace farside::mca
