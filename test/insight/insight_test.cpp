// The parts of the explanations that need no job: at sizes that one machine can't run.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "insight/check/access_map.hpp"
#include "insight/profile/job_profile.hpp"
#include "insight/stall/memory_hash.hpp"
#include "insight/stall/rank_status.hpp"
#include "insight/timeline.hpp"
#include "opal/words.hpp"

namespace farside::insight {
namespace {

using namespace std::chrono_literals;
using osc::Call;
using osc::Cause;

constexpr int crowd = 1000;
constexpr std::uint64_t window = 7;

std::size_t occurrences(std::string_view text, std::string_view part) {
    std::size_t count = 0;
    for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
        ++count;
    return count;
}

TEST(Stalls, AThousandRanksAtAFenceTakeAFewLines) {
    InquiryResult result;
    for (int rank = 0; rank < crowd; ++rank) {
        RankStatus& status = result.statuses.emplace_back();
        status.rank = rank;
        status.windows[window].barriers = rank % 10 == 3 ? 4 : 5;
        if (rank % 10 == 3) status.in_call = concat("MPI_Recv at a.c:", rank);
        if (rank % 10 != 3)
            status.waits.push_back(
                {window, Cause::barrier, rank ^ 1, 60'000, "MPI_Win_fence at a.c:1", "w"});
    }
    const std::string text = explain_stall(result, 30s);
    EXPECT_EQ(occurrences(text, "(900 in all): 60 s in MPI_Win_fence at a.c:1"), 1U) << text;
    EXPECT_EQ(occurrences(text, "not there yet"), 3U) << text;
    EXPECT_EQ(occurrences(text, "deadlock"), 0U) << text;
    EXPECT_LT(text.size(), 700U) << text;
}

InquiryResult chain_of_locks(int ranks, bool closed) {
    InquiryResult result;
    for (int rank = 0; rank < ranks; ++rank) {
        RankStatus& status = result.statuses.emplace_back();
        status.rank = rank;
        auto& claims = status.windows[window].claims;
        claims.push_back({true, true, "MPI_Win_lock at a.c:1", {rank}});
        if (rank == ranks - 1 && !closed) continue;
        const int next = (rank + 1) % ranks;
        claims.push_back({false, true, "MPI_Win_lock at a.c:2", {next}});
        status.waits.push_back(
            {window, Cause::transfer, next, 60'000, "MPI_Win_unlock at a.c:3", "w"});
    }
    return result;
}

TEST(Stalls, OnlyAClosedChainIsADeadlockAndAnyIsShort) {
    for (const bool closed : {false, true}) {
        const std::string text = explain_stall(chain_of_locks(20 * crowd, closed), 30s);
        EXPECT_EQ(text.starts_with("deadlock"), closed) << text;
        EXPECT_LT(occurrences(text, "\n"), 18U) << text;
    }
}

TEST(Stalls, ALockOnAllRanksWaitsForAnExclusiveHolder) {
    InquiryResult result = chain_of_locks(2, true);
    RankStatus& reader = result.statuses[1];
    reader.windows[window].claims = {{false, false, "MPI_Win_lock_all at a.c:4", {osc::no_rank}}};
    reader.waits = {{window, Cause::lock, osc::no_rank, 60'000, "MPI_Win_lock_all at a.c:4", "w"}};
    result.statuses[0].windows[window].claims.pop_back();
    result.statuses[0].waits.clear();
    const std::string text = explain_stall(result, 30s);
    EXPECT_EQ(occurrences(text, "deadlock"), 0U) << text;
    EXPECT_EQ(occurrences(text, "the locks on all ranks"), 1U) << text;
    EXPECT_EQ(occurrences(text, "held exclusively since MPI_Win_lock at a.c:1"), 1U) << text;
}

TEST(Polls, AThousandRanksTakeAFewLines) {
    InquiryResult result;
    for (int rank = 0; rank < crowd; ++rank) {
        RankStatus& status = result.statuses.emplace_back();
        status.rank = rank;
        status.windows[window].label = {rank == 5 ? "heap" : "", "a.c:1"};
        if (rank >= 100) status.poll = {window, rank, 75'000, 0, "MPI_Win_flush at a.c:2"};
        if (rank < 100) status.in_call = concat("MPI_Recv at a.c:", rank);
    }
    const std::string text = explain_polling(result, 60s);
    EXPECT_EQ(occurrences(text, "75 s polling its own part of window \"heap\""), 1U) << text;
    EXPECT_LT(occurrences(text, "\n"), 12U) << text;
    EXPECT_EQ(occurrences(describe_ranks(result), "\n"), 101U);
}

TEST(MemoryHashes, SeeEveryByteOfTheirOwnAndNoOther) {
    const std::size_t page = sysconf(_SC_PAGESIZE);
    Bytes memory(70 * page, std::byte{1});
    const std::size_t first = 3;
    const std::size_t end = memory.size() - 5;
    const auto hash = [&] {
        MemoryHash each;
        EXPECT_TRUE(each.add(ByteView(memory).subspan(first, end - first)));
        return each.value();
    };
    for (const std::size_t at : {first - 1, first, page, 64 * page, end - 1, end}) {
        const std::uint64_t before = hash();
        memory[at] = std::byte{2};
        EXPECT_EQ(hash() != before, at >= first && at < end) << at;
    }
}

TEST(MemoryHashes, RefuseMemoryThatCannotBeRead) {
    const std::size_t page = sysconf(_SC_PAGESIZE);
    auto* memory = static_cast<std::byte*>(
        mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    *memory = std::byte{1};
    mprotect(memory, page, PROT_NONE);
    EXPECT_FALSE(MemoryHash().add({memory, page}));
    munmap(memory, page);
    EXPECT_FALSE(MemoryHash().add({memory, page}));
}

TEST(Statuses, OneThatIsCutShortIsRefused) {
    const Bytes bytes = codec::encode(chain_of_locks(2, true).statuses[0]);
    EXPECT_EQ(codec::encode(codec::decode<RankStatus>(bytes)), bytes);
    for (std::size_t size = 0; size < bytes.size(); ++size)
        EXPECT_THROW(codec::decode<RankStatus>(ByteView(bytes).first(size)), Error);
}

TEST(AccessMaps, FindExactlyThePlainConflicts) {
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    for (int round = 0; round < 2000; ++round) {
        AccessMap<const Access> map;
        std::array<Access, 6> accesses;
        for (std::size_t next = 0; next < accesses.size(); ++next) {
            const auto low = static_cast<std::int64_t>(random() % 40);
            const ByteRange block{low, low + 1 + static_cast<std::int64_t>(random() % 8)};
            const Access& access = accesses[next] = {
                random() % 4 == 0 ? Use::write : Use::read, Element::mixed, {block}};
            const bool conflicts =
                std::ranges::any_of(std::span(accesses).first(next), [&](const Access& other) {
                    return (writes(other.use) || writes(access.use)) &&
                           other.blocks[0].low < block.high && block.low < other.blocks[0].high;
                });
            ASSERT_EQ(map.find(access, [](const Access&) { return true; }).has_value(), conflicts);
            map.add(access, access);
        }
        for (const Access& access : accesses) map.remove(access, access);
        ASSERT_FALSE(
            map.find({Use::write, Element::mixed, {{0, 50}}}, [](const Access&) { return true; }));
    }
}

TEST(Blames, AWaitIsSharedAmongThoseInItsWay) {
    const Line line{Call::lock, "a.c:1"};
    Blame blame;
    const auto add = [&](int rank, const char* label, bool exclusive, Nanoseconds held,
                         Nanoseconds waited) {
        WindowUse<Line> use;
        use.holds[{line, Cause::lock, 0, exclusive}] = held;
        if (waited != 0) use.waits[{line, Cause::lock, 0, exclusive}] = waited;
        blame.add(rank, {label, ""}, use);
    };
    add(0, "made elsewhere", false, 5000, 800);
    add(1, "w", true, 300, 0);
    add(2, "w", true, 100, 0);
    add(3, "w", false, 9000, 0);
    std::map<int, Nanoseconds> charged;
    for (const auto& [charge, loss] : blame.charges()) charged[charge.culprit] += loss.time;
    EXPECT_EQ(charged, (std::map<int, Nanoseconds>{{1, 600}, {2, 200}}));
}

TEST(Pages, AThousandRanksFitOneMap) {
    JobProfile job_profile(crowd);
    Profile profile;
    for (int target = 0; target < crowd; ++target) profile.targets[target] = {1, 8U + target, 1};
    for (int rank = 0; rank < crowd; ++rank) job_profile.add(rank, profile);
    const std::string page = job_profile.as_page("");
    EXPECT_EQ(occurrences(page, "<title>from ranks"), 125U * 125);
    EXPECT_EQ(occurrences(page, "from ranks 992-999 to ranks 0-7: 736 B"), 1U);
    EXPECT_LT(page.size(), 2U << 20U);
}

TEST(Timelines, KeepTheLatestEvents) {
    Timeline timeline(3);
    const auto label = std::make_shared<std::string>("w");
    for (int count = 0; count < 250'000; ++count)
        timeline.add_call(label, {{CallSite::unknown, Call::flush}, now(), now()});
    EXPECT_EQ(occurrences(Timeline(timeline).next_events(timeline.start()),
                          "rank 3 (partial), without its first 240000 events"),
              1U);
    EXPECT_EQ(occurrences(timeline.next_events(timeline.start()),
                          "rank 3, without its first 50000 events"),
              1U);
}

TEST(Words, AProgramsTextStaysText) {
    EXPECT_EQ(printable("é\n\x1b[2J\xff\xc2\x9b\xed\xa0\x80"),
              "é\\x0a\\x1b[2J\\xff\\xc2\\x9b\\xed\\xa0\\x80");
    EXPECT_EQ(html_text("<a href='x'>&\""), "&#60;a href=&#39;x&#39;&#62;&#38;&#34;");
    EXPECT_EQ(name_of(call_of(osc::Kind::get_accumulate, true, true)),
              "MPIX_Rget_accumulate_notify");
    EXPECT_EQ(name_of(Call::timedwait_notify), "MPIX_Win_timedwait_notify");
}

}  // namespace
}  // namespace farside::insight
