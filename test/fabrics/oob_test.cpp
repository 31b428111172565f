// The out-of-band bell and stop detector, on loopback and on a clock that the test moves.

#include "mca/oob.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

namespace farside::btl::oob {
namespace {

using namespace std::chrono_literals;

class OutOfBand : public testing::Test {
protected:
    /// Whether the detector's answer is yes throughout `time`.
    bool may_be_stopped_for(Clock::duration time, bool peer_runs) {
        bool always = true;
        for (const auto end = now_ + time; now_ < end; now_ += 250ms) {
            always &= detector_.may_be_stopped(now_);
            usleep(200);
            if (peer_runs) peer->answer_probes();
        }
        return always;
    }

    Sockets own{loopback_host(), true};
    std::optional<Sockets> peer{std::in_place, loopback_host(), true};

private:
    Clock::time_point now_ = Clock::now();
    StopDetector detector_{own, peer->address(), now_};
};

TEST_F(OutOfBand, APeerThatRunsIsNotTakenForStopped) {
    EXPECT_TRUE(may_be_stopped_for(1s, true));
    EXPECT_FALSE(may_be_stopped_for(4s, true));
}

TEST_F(OutOfBand, AStoppedPeerIsWaitedForAndGetsTimeToAnswerOnceItRuns) {
    EXPECT_TRUE(may_be_stopped_for(60s, false));
    EXPECT_TRUE(may_be_stopped_for(9s, true));
    EXPECT_FALSE(may_be_stopped_for(3s, true));
    may_be_stopped_for(6s, false);
    EXPECT_TRUE(may_be_stopped_for(20s, false)) << "it has stopped again";
}

TEST_F(OutOfBand, APeerThatEndsWhileStoppedIsGivenUpOn) {
    EXPECT_TRUE(may_be_stopped_for(5s, false));
    peer.reset();
    EXPECT_FALSE(may_be_stopped_for(12s, false));
}

TEST_F(OutOfBand, AnotherNodesLoopbackIsNeverContacted) {
    Address elsewhere = peer->address();
    ++elsewhere.network_namespace;
    own.ring(elsewhere);
    pollfd bell{.fd = peer->bell_descriptor(), .events = POLLIN, .revents = 0};
    EXPECT_EQ(poll(&bell, 1, 20), 0);
    own.ring(peer->address());
    EXPECT_EQ(poll(&bell, 1, 10'000), 1);

    const auto now = Clock::now();
    StopDetector detector(own, elsewhere, now);
    EXPECT_TRUE(detector.may_be_stopped(now));
    EXPECT_FALSE(detector.may_be_stopped(now + 3s));
}

}  // namespace
}  // namespace farside::btl::oob
