// Faults of the transport, and silent peers.

#include <thread>

#include "test/mca/datatype/constructors.hpp"
#include "test/osc_rdma/errors.hpp"

namespace farside::test {
namespace {

/// Gives up on a silent peer after a second, for as long as it lives.
class Faults : public Errors {
protected:
    Faults() { set_timeouts("1"); }
    ~Faults() override { set_timeouts(std::nullopt); }

private:
    static void set_timeouts(std::optional<std::string_view> seconds) {
        for (const char* name : {"osc_farside_peer_timeout", "osc_farside_connect_timeout"})
            mca::set_parameter(name, seconds);
    }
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
                    EXPECT_TRUE(step != registration || outcome.errors == 0) << "region " << nth;
                });
                // Those that may have to wait for the timeout do so side by side.
                if (step != send_post && step != send_completion) jobs.clear();
            }
        }
    }
}

TEST_F(Faults, MemoryThatCannotBeRegisteredCostsOneWarning) {
    chaos::Component network({.devices = {chaos::hardware_rdma}});
    network.fail_at(chaos::Step::registration, 1, UINT64_MAX);
    std::array<Word*, 2> memories{};
    testing::internal::CaptureStderr();
    run_job({.nodes = {0, 1}, .transports = policy_of(&network, true)}, [&](Rank& rank) {
        for (const Flavor flavor : {Flavor::create, Flavor::allocate, Flavor::dynamic})
            EXPECT_EQ(use_window(rank, flavor, memories), 0);
    });
    std::istringstream said(testing::internal::GetCapturedStderr());
    int warnings = 0;
    for (std::string line; std::getline(said, line);)
        warnings += line.find("reached by messages") != std::string::npos ? 1 : 0;
    EXPECT_EQ(warnings, 2) << "one from each rank";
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
