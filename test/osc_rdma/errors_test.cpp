// Wrong calls.

#include "test/osc_rdma/errors.hpp"

#include <limits>

#include "test/mca/datatype/constructors.hpp"
#include "test/says.hpp"

namespace farside::test {
namespace {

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
                    const std::string message = message_of([&] {
                        window->put(window.of(ones), target, nullptr);
                        window->flush_all();
                    });
                    for (const char* words : {"at address 0x", "has detached it, in MPI_Win_detach",
                                              "osc_farside_leave_to_mpi"})
                        EXPECT_PRED_FORMAT2(testing::IsSubstring, words, message);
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
            EXPECT_STATUS(no_memory,
                          rank.create_window({.flavor = Flavor::allocate, .size = size}));
        }
        EXPECT_NE(status_of([&] { rank.create_window({.flavor = Flavor::shared}); }), Status::ok);
        Words(rank, Flavor::allocate, 1)->close();
    });
    run_job({.nodes = {0, 0, 1}, .transports = policy_of(nullptr, true)},
            [](Rank& rank) { EXPECT_STATUS(unreachable, rank.create_window({})); });
}

}  // namespace
}  // namespace farside::test
