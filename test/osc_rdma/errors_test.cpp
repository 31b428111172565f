// Wrong calls, and faults of the transport.

#include <gtest/gtest.h>

#include <limits>
#include <thread>

#include "test/btl/chaos.hpp"
#include "test/mca/datatype/constructors.hpp"
#include "test/osc_rdma/network.hpp"
#include "test/osc_rdma/words.hpp"

namespace farside::test {
namespace {

namespace chaos = btl::chaos;
using osc::Flavor;
using osc::LockKind;
using Call = std::function<void()>;

Status status_of(const Call& call) {
    try {
        call();
    } catch (const Error& error) {
        return error.status();
    }
    return Status::ok;
}

class Errors : public testing::Test {
protected:
    void TearDown() override { EXPECT_EQ(live_objects(), ""); }
};

constexpr std::size_t count = 4000;

/// Rank 0 makes wrong calls about rank 1, on every path and flavour. Afterwards nothing has been
/// written, and the window still works.
void misuse(const std::function<void(Rank&, Words&, Flavor)>& wrong_calls) {
    for (const auto* device : {&chaos::messages_only, &chaos::hardware_rdma, {}}) {
        chaos::Component network({.devices = {device ? *device : chaos::messages_only}});
        const JobConfig job{.nodes = {0, device ? 1 : 0},
                            .transports = policy_of(&network, true),
                            .label = testing::UnitTest::GetInstance()->current_test_info()->name()};
        run_job(job, [&](Rank& rank) {
            for (const Flavor flavor : {Flavor::create, Flavor::allocate, Flavor::dynamic}) {
                SCOPED_TRACE(concat("flavour ", static_cast<int>(flavor), " on ",
                                    !device                     ? "sm"
                                    : device->max_transfer != 0 ? "RDMA"
                                                                : "messages"));
                Words window(rank, flavor, count);
                window->set_notify_count(2);
                if (rank.rank() == 0) wrong_calls(rank, window, flavor);
                rank.barrier();
                EXPECT_TRUE(window.all_equal(0));
                EXPECT_EQ(window->notify_value(0), 0U);

                const std::vector<Word> fives(count, 5);
                window->fence({});
                window->put(window.of(fives), window.at(1 - rank.rank(), 0, count), nullptr);
                window->fence({});
                EXPECT_TRUE(window.all_equal(5));
                window->close();
            }
        });
        EXPECT_EQ(network.counts().violations, 0U);
    }
}

#define EXPECT_STATUS(expected, ...) \
    EXPECT_STREQ(describe(status_of([&] { __VA_ARGS__; })), describe(Status::expected))

void check_out_of_range(Rank& rank, Words& window, const osc::Target& target, std::size_t words) {
    SCOPED_TRACE(concat(words, " words at ", target.displacement, " of rank ", target.rank));
    const std::vector<Word> given(words, 9);
    std::vector<Word> result(words, 8);
    const osc::Buffer from = window.of(given);
    const osc::Buffer to = window.of(result);
    const auto flush = [&] { window->flush(target.rank); };
    osc::Extras notifying{.notify = 0};
    EXPECT_STATUS(out_of_range, window->put(from, target, nullptr), flush());
    EXPECT_STATUS(out_of_range, window->put(from, target, &notifying), flush());
    EXPECT_STATUS(out_of_range, window->get(to, target, nullptr), flush());
    EXPECT_STATUS(out_of_range, window->accumulate(from, target, Op::sum, nullptr), flush());
    EXPECT_STATUS(out_of_range, window->get_accumulate(from, to, target, Op::max, nullptr),
                  flush());
    if (words == 1) {
        const Word zero = 0;
        EXPECT_STATUS(out_of_range, window->fetch_and_op(from.address, to.address, target, Op::sum),
                      flush());
        EXPECT_STATUS(out_of_range,
                      window->compare_and_swap(from.address, &zero, to.address, target), flush());
    }
    osc::Extras requesting{.wants_request = true, .notify = {}};
    EXPECT_STATUS(out_of_range, window->get(to, target, &requesting),
                  fail(rank.wait(requesting), "from the request"));
    status_of(flush);  // which may repeat the request's error
    EXPECT_TRUE(result == std::vector<Word>(words, 8));
}

TEST_F(Errors, AnAccessThatIsEvenPartlyOutOfRangeChangesNothing) {
    misuse([](Rank& rank, Words& window, Flavor) {
        const auto forwards = test::hvector(count / 2 + 1, 1, 16, *window.word);
        const auto backwards = test::hvector(3, 1, -16, *window.word);
        const auto far_apart = test::resized(*window.word, 0, std::ptrdiff_t{1} << 62U);
        window->lock_all({});
        for (const int target : {0, 1}) {
            const auto check = [&](std::ptrdiff_t byte, std::size_t items, const Datatype& type) {
                const std::ptrdiff_t displacement = window.at(target, 0).displacement + byte;
                check_out_of_range(rank, window, {target, displacement, items, &type},
                                   items * type.size() / sizeof(Word));
            };
            check(8 * count, 1, *window.word);
            check(8 * count - 7, 1, *window.word);
            check(-1, 1, *window.word);
            check(8, count, *window.word);
            check(0, 1, *forwards);
            check(24, 1, *backwards);
            check(0, 5, *far_apart);
            const auto last = std::numeric_limits<std::ptrdiff_t>::max() - 3;
            check_out_of_range(rank, window, {target, last, 1, window.word.get()}, 1);
        }
        window->unlock_all();
    });
}

TEST_F(Errors, ADisplacementThatOverflowsIsOutOfRange) {
    run_job({.nodes = {0}, .transports = policy_of(nullptr, true)}, [](Rank& rank) {
        Word held = 0;
        Word given = 1;
        const auto word = Datatype::predefined(Element::int64);
        const auto window = rank.create_window({.base = &held, .size = 8, .displacement_unit = 8});
        window->lock_all({});
        EXPECT_STATUS(out_of_range,
                      window->put({&given, 1, word.get()},
                                  {0, std::ptrdiff_t{1} << 61U, 1, word.get()}, nullptr));
        window->unlock_all();
        window->close();
        EXPECT_EQ(held, 0);
    });
}

TEST_F(Errors, WrongArgumentsAreRefusedAtTheCall) {
    misuse([](Rank&, Words& window, Flavor) {
        const std::vector<Word> two(2, 9);
        Word one = 9;
        const auto real = Datatype::predefined(Element::float64);
        const osc::Buffer as_real{&one, 1, real.get()};
        osc::Target real_target = window.at(1, 0);
        real_target.type = real.get();
        const osc::Target target = window.at(1, 0);
        osc::Target nobody = target;

        window->lock_all({});
        EXPECT_STATUS(truncated, window->put(window.of(two), target, nullptr));
        EXPECT_STATUS(truncated, window->accumulate(window.of(two), target, Op::sum, nullptr));
        EXPECT_STATUS(truncated, window->get(window.of(one), window.at(1, 0, 2), nullptr));
        EXPECT_STATUS(truncated, window->get_accumulate(window.of(two), window.of(one),
                                                        window.at(1, 0, 2), Op::sum, nullptr));
        EXPECT_STATUS(bad_operation, window->accumulate(as_real, real_target, Op::bor, nullptr));
        EXPECT_STATUS(bad_operation, window->fetch_and_op(two.data(), &one, target, Op::maxloc));
        EXPECT_STATUS(bad_type, window->accumulate(as_real, target, Op::sum, nullptr));
        EXPECT_STATUS(bad_type,
                      window->get_accumulate(window.of(one), as_real, target, Op::sum, nullptr));
        EXPECT_STATUS(bad_type,
                      window->compare_and_swap(two.data(), two.data(), &one, real_target));
        for (const int rank : {-7, 2}) {
            nobody.rank = rank;
            EXPECT_STATUS(bad_rank, window->put(window.of(one), nobody, nullptr));
            EXPECT_STATUS(bad_rank, window->flush(rank));
        }
        for (const int index : {-1, 2}) {
            osc::Extras extras{.notify = index};
            EXPECT_STATUS(bad_argument, window->put(window.of(one), target, &extras),
                          window->flush(1));
            EXPECT_STATUS(bad_argument, window->notify_value(index));
        }
        window->unlock_all();
        EXPECT_STATUS(bad_rank, window->lock(LockKind::shared, 2, {}));
        EXPECT_EQ(one, 9);
    });
}

TEST_F(Errors, CallsInTheWrongEpochAreRefused) {
    misuse([](Rank&, Words& window, Flavor) {
        const Word nine = 9;
        const auto put = [&] { window->put(window.of(nine), window.at(1, 0), nullptr); };
        EXPECT_STATUS(wrong_epoch, put());
        EXPECT_STATUS(wrong_epoch, window->unlock(1));
        EXPECT_STATUS(wrong_epoch, window->unlock_all());
        EXPECT_STATUS(wrong_epoch, window->flush(1));
        EXPECT_STATUS(wrong_epoch, window->flush_local_all());
        EXPECT_STATUS(wrong_epoch, window->complete());
        EXPECT_STATUS(wrong_epoch, window->wait());
        EXPECT_STATUS(wrong_epoch, window->test());

        window->lock(LockKind::exclusive, 0, {});
        EXPECT_STATUS(wrong_epoch, put());
        EXPECT_STATUS(wrong_epoch, window->flush(1));
        EXPECT_STATUS(wrong_epoch, window->lock(LockKind::shared, 0, {}));
        EXPECT_STATUS(wrong_epoch, window->lock_all({}));
        EXPECT_STATUS(wrong_epoch, window->unlock_all());
        EXPECT_STATUS(wrong_epoch, window->start({}, {}));
        EXPECT_STATUS(wrong_epoch, window->fence({}));
        EXPECT_STATUS(wrong_epoch, window->close());
        window->unlock(0);

        window->lock_all({});
        EXPECT_STATUS(wrong_epoch, window->lock_all({}));
        EXPECT_STATUS(wrong_epoch, window->lock(LockKind::shared, 1, {}));
        EXPECT_STATUS(wrong_epoch, window->unlock(1));
        window->unlock_all();

        const std::array myself{0};
        window->post(myself, {});
        window->start(myself, {});
        EXPECT_STATUS(wrong_epoch, put());
        EXPECT_STATUS(wrong_epoch, window->post(myself, {}));
        EXPECT_STATUS(wrong_epoch, window->start(myself, {}));
        EXPECT_STATUS(wrong_epoch, window->lock(LockKind::shared, 1, {}));
        EXPECT_STATUS(wrong_epoch, window->close());
        window->complete();
        window->wait();
        EXPECT_STATUS(wrong_epoch, put());
    });
}

TEST_F(Errors, WrongAttachmentsAreRefused) {
    misuse([](Rank&, Words& window, Flavor flavor) {
        if (flavor == Flavor::dynamic) {
            EXPECT_STATUS(wrong_flavor, window->shared_query(0));
        }
        Word* attached = window.mine().data();
        if (flavor != Flavor::dynamic) {
            EXPECT_STATUS(wrong_flavor, window->attach(attached, 8));
            EXPECT_STATUS(wrong_flavor, window->detach(attached));
            return;
        }
        EXPECT_STATUS(bad_attach, window->attach(attached, 8));
        EXPECT_STATUS(bad_attach, window->attach(attached + count - 1, 64));
        EXPECT_NE(status_of([&] { window->detach(attached + 1); }), Status::ok);
    });
}

TEST_F(Errors, DetachedMemoryIsOutOfRangeEvenForAnOriginThatUsedIt) {
    chaos::Component network({.devices = {chaos::hardware_rdma}});
    for (const int other_node : {0, 1}) {
        run_job({.nodes = {0, other_node}, .transports = policy_of(&network, true)},
                [](Rank& rank) {
                    Words window(rank, Flavor::dynamic, 20'000);
                    window->set_notify_count(1);
                    const std::vector<Word> ones(20'000, 1);
                    const osc::Target target = window.at(1 - rank.rank(), 0, ones.size());
                    window->lock_all({});
                    for (int round = 0; round < 3; ++round) {
                        window->put(window.of(ones), target, nullptr);
                        window->flush_all();
                    }
                    rank.barrier();
                    window->detach(window.mine().data());
                    rank.barrier();
                    check_out_of_range(rank, window, target, ones.size());
                    window->unlock_all();
                    window->close();
                    EXPECT_TRUE(window.all_equal(1));
                });
    }
    EXPECT_EQ(network.counts().violations, 0U);
}

TEST_F(Errors, AWindowThatOneRankCannotHaveFailsOnAll) {
    chaos::Component network;
    run_job({.nodes = {0, 0, 1}, .transports = policy_of(&network, true)}, [](Rank& rank) {
        for (int greedy = 0; greedy < rank.size(); ++greedy) {
            const std::size_t size = rank.rank() == greedy ? std::size_t{1} << 60U : 8;
            EXPECT_EQ(
                status_of([&] { rank.create_window({.flavor = Flavor::allocate, .size = size}); }),
                rank.rank() == greedy ? Status::no_memory : Status::peer_failed);
        }
        EXPECT_NE(status_of([&] { rank.create_window({.flavor = Flavor::shared}); }), Status::ok);
        Words(rank, Flavor::allocate, 1)->close();
    });
    run_job({.nodes = {0, 0, 1}, .transports = policy_of(nullptr, true)},
            [](Rank& rank) { EXPECT_STATUS(unreachable, rank.create_window({})); });
}

/// Gives up on a silent peer after a second, for as long as it lives.
class Faults : public Errors {
protected:
    Faults() { mca::set_parameter("osc_farside_peer_timeout", "1"); }
    ~Faults() override { mca::set_parameter("osc_farside_peer_timeout", std::nullopt); }
};

/// Uses every kind of operation and epoch, carrying on after errors, and returns how many there
/// were. Whatever is reported complete must be so.
int use_window(Rank& rank, Flavor flavor, std::array<Word*, 2>& memories) {
    // Buffers stay the engine's until their epoch has ended well, or the window has gone.
    const std::vector<Word> ones(count / 2, 1);
    std::vector<Word> found(count / 2);
    Word fetched = -1;
    std::optional<Words> words;
    const bool made = status_of([&] { words.emplace(rank, flavor, count); }) == Status::ok;
    EXPECT_EQ(rank.gather(int{made}), std::vector<int>(2, made));
    if (!made) return 1;
    Words& window = *words;
    memories[rank.rank()] = window.mine().data();
    rank.barrier();

    int errors = 0;
    const auto succeeds = [&](const Call& call) {
        const bool ok = status_of(call) == Status::ok;
        errors += ok ? 0 : 1;
        return ok;
    };
    const osc::Target first_half = window.at(1, 0, count / 2);
    if (rank.rank() == 0 && succeeds([&] { window->lock(LockKind::exclusive, 1, {}); })) {
        if (succeeds(
                [&] { window->put(window.of(ones), first_half, nullptr), window->flush(1); })) {
            EXPECT_TRUE(std::equal(ones.begin(), ones.end(), memories[1]));
            osc::Extras extras{.wants_request = true, .notify = {}};
            if (succeeds([&] { window->get(window.of(found), first_half, &extras); })) {
                const Status status = rank.wait(extras);
                errors += status == Status::ok ? 0 : 1;
                EXPECT_TRUE(status != Status::ok || found == ones);
            }
        }
        const osc::Target last = window.at(1, count - 1);
        const bool issued =
            succeeds([&] { window->fetch_and_op(ones.data(), &fetched, last, Op::sum); });
        if (succeeds([&] { window->unlock(1); }) && issued) {
            EXPECT_EQ(fetched, 0);
            EXPECT_EQ(memories[1][count - 1], 1);
        }
    }
    rank.barrier();

    const osc::Target theirs = window.at(1 - rank.rank(), count / 2, 1);
    succeeds([&] { window->fence({}); });
    succeeds([&] { window->put(window.of(ones[0]), theirs, nullptr); });
    succeeds([&] { window->fence({}); });
    succeeds([&] { window->close(); });
    // A fence need not tell its caller what became of its puts, but it must tell someone.
    const bool all_well = rank.gather(errors) == std::vector{0, 0};
    EXPECT_TRUE(!all_well || window.mine()[count / 2] == 1);
    return errors;
}

struct Outcome {
    int errors;
    std::uint64_t calls;
};

Outcome run_with_fault(const btl::Capabilities& device, Flavor flavor, chaos::Step step,
                       std::uint64_t nth) {
    chaos::Component network({.calm = true, .devices = {device}});
    if (nth != 0) network.fail_at(step, nth);
    const std::string label =
        concat("failure ", nth, " of step ", static_cast<int>(step), ", flavour ",
               static_cast<int>(flavor), ", longest transfer ", device.max_transfer);
    std::atomic<int> errors = 0;
    std::array<Word*, 2> memories{};
    run_job({.nodes = {0, 1}, .transports = policy_of(&network, true), .label = label},
            [&](Rank& rank) {
                SCOPED_TRACE(label);
                errors += use_window(rank, flavor, memories);
            });
    EXPECT_EQ(network.counts().regions, 0U) << label;
    return {errors, network.calls(step)};
}

TEST_F(Faults, EachInjectedFailureIsReportedOrOvercome) {
    using enum chaos::Step;
    for (const auto& [device, flavor] : {std::pair{chaos::messages_only, Flavor::create},
                                         {chaos::hardware_rdma, Flavor::create},
                                         {chaos::hardware_rdma, Flavor::dynamic}}) {
        for (const chaos::Step step : {open, allocation, registration, import, send_post,
                                       send_completion, transfer_post, transfer_completion}) {
            const Outcome undisturbed = run_with_fault(device, flavor, step, 0);
            ASSERT_EQ(undisturbed.errors, 0);
            std::vector<std::jthread> jobs;
            for (std::uint64_t nth = 1; nth <= undisturbed.calls; ++nth) {
                jobs.emplace_back([step, nth, device = device, flavor = flavor] {
                    const Outcome outcome = run_with_fault(device, flavor, step, nth);
                    const bool lost_data = step >= transfer_post && nth <= outcome.calls;
                    EXPECT_TRUE(!lost_data || outcome.errors > 0) << "transfer " << nth;
                });
                // Those that may have to wait for the timeout do so side by side.
                if (step != send_post && step != send_completion) jobs.clear();
            }
        }
    }
}

/// Rank 1 is cut off, silently, after `before`; then each of the others is `left`.
void cut_off(const std::function<void(Rank&, Words&)>& before,
             const std::function<void(Rank&, Words&)>& left) {
    std::vector<std::jthread> jobs;
    for (const auto& device : {chaos::messages_only, chaos::hardware_rdma}) {
        jobs.emplace_back([&, device] {
            chaos::Component real({.devices = {device}});
            Network network(real);
            const JobConfig job{.nodes = {0, 1, 0}, .transports = policy_of(&network, true)};
            run_job(job, [&](Rank& rank) {
                Words window(rank, Flavor::allocate, 1);
                before(rank, window);
                rank.barrier();
                if (rank.rank() == 1) real.cut_off(Network::my_name);
                rank.barrier();
                if (rank.rank() != 1) left(rank, window);
                rank.barrier();
            });
        });
    }
}

TEST_F(Faults, NothingSentToASilentPeerCompletes) {
    static Word word = 0;
    cut_off(
        [](Rank&, Words& window) { window->lock_all({}); },
        [](Rank& rank, Words& window) {
            if (rank.rank() == 0) {
                EXPECT_STATUS(peer_failed, window->put(window.of(word), window.at(1, 0), nullptr),
                              window->flush(1));
                EXPECT_STATUS(peer_failed, window->put(window.of(word), window.at(1, 0), nullptr),
                              window->unlock_all());
                return;
            }
            osc::Extras extras{.wants_request = true, .notify = {}};
            EXPECT_STATUS(peer_failed, window->get(window.of(word), window.at(1, 0), &extras),
                          fail(rank.wait(extras), "from the request"));
        });
}

TEST_F(Faults, ATransferToASilentPeerIsRecalled) {
    static thread_local Word word = 0;  // several jobs run at once
    const auto get = [](Words& window) {
        window->get(window.of(word), window.at(1, 0), nullptr), window->flush(1);
    };
    cut_off(
        [&](Rank& rank, Words& window) {
            window->lock_all({.no_check = true});
            if (rank.rank() == 0) get(window);
        },
        [&](Rank& rank, Words& window) {
            if (rank.rank() != 0) return;
            EXPECT_STATUS(peer_failed, get(window));
        });
}

TEST_F(Faults, AGetOnAFailedWindowEndsOnlyOnceItsBufferIsSafe) {
    for (const bool by_request : {false, true}) {
        chaos::Component network({.calm = true, .devices = {chaos::software_rdma}});
        const JobConfig job{.nodes = {0, 1, 2},
                            .transports = policy_of(&network, true),
                            .parameters = {{"osc_farside_progress_thread", "false"}}};
        std::atomic<int> absent = 0;
        run_job(job, [&](Rank& rank) {
            Words window(rank, Flavor::create, 4096);
            std::vector<Word> found(4096);
            const osc::Target whole = window.at(1, 0, found.size());
            window->lock_all({.no_check = true});
            if (rank.rank() == 0) window->get(window.of(found), whole, nullptr), window->flush(1);
            rank.barrier();
            if (rank.rank() != 0) {
                ++absent;
                std::this_thread::sleep_for(std::chrono::milliseconds(200));
            } else {
                while (absent != 2) std::this_thread::yield();
                osc::Extras extras{.wants_request = by_request, .notify = {}};
                window->get(window.of(found), whole, &extras);
                network.fail_at(chaos::Step::send_post, 1);
                window->put(window.of(Word{1}), window.at(2, 0), nullptr);
                if (by_request) {
                    rank.wait(extras);
                } else {
                    EXPECT_STATUS(transport_failed, window->flush_all());
                }
                std::ranges::fill(found, 7);
                const auto until =
                    std::chrono::steady_clock::now() + std::chrono::milliseconds(400);
                rank.poll_until([&] { return std::chrono::steady_clock::now() > until; });
                EXPECT_TRUE(found == std::vector<Word>(found.size(), 7));
            }
            rank.barrier();
        });
    }
}

TEST_F(Faults, ASilentPeerDoesNotHoldALockForEver) {
    static const Word one = 1;
    cut_off(
        [](Rank& rank, Words& window) {
            if (rank.rank() != 1) return;
            window->lock(LockKind::exclusive, 0, {});
            window->put(window.of(one), window.at(0, 0), nullptr);
            window->flush(0);
        },
        [](Rank&, Words& window) {
            EXPECT_STATUS(peer_failed, window->lock(LockKind::exclusive, 0, {}),
                          window->put(window.of(one), window.at(0, 0), nullptr), window->unlock(0));
        });
}

TEST_F(Faults, ASilentPeerFailsActiveEpochs) {
    cut_off([](Rank&, Words& window) { window->fence({}); },
            [](Rank&, Words& window) { EXPECT_STATUS(peer_failed, window->fence({})); });
    cut_off([](Rank&, Words&) {},
            [](Rank& rank, Words& window) {
                const std::array silent{1};
                if (rank.rank() == 0) {
                    EXPECT_STATUS(peer_failed, window->post(silent, {}), window->wait());
                } else {
                    EXPECT_STATUS(peer_failed, window->start(silent, {}), window->complete());
                }
            });
}

TEST_F(Faults, APeerThatOnlyComputesForLongHasNotFailed) {
    chaos::Component network;
    run_job({.nodes = {0, 1}, .transports = policy_of(&network, true)}, [](Rank& rank) {
        Words window(rank, Flavor::create, 1);
        if (rank.rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(2500));
        EXPECT_STATUS(ok, window->fence({}), window->close());
    });
}

}  // namespace
}  // namespace farside::test
