// Which work requests a port's transfers cost on verbs. Part of btl-contract.

#include <dlfcn.h>

#include "test/btl_verbs/fixture.hpp"
#include "test/btl_verbs/tap.hpp"
#include "test/mca/ports.hpp"

namespace {

std::atomic<unsigned> last_access;

}  // namespace

/// Stands before the library's own.
extern "C" [[gnu::visibility("default")]] ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start,
                                                                   std::size_t size,
                                                                   std::uint64_t address,
                                                                   unsigned access) {
    static const auto own = reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(
        dlsym(dlopen("libibverbs.so.1", RTLD_NOW), __func__));
    last_access = access;
    return own(domain, start, size, address, access);
}

namespace farside::btl::test {
namespace {

class OneDevice final : public Component {
public:
    explicit OneDevice(Device& device) : device_(device) {}

    [[nodiscard]] int priority() const override { return 0; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }
    std::vector<Ref<Device>> discover(const Query& /*query*/) override { return {device_}; }

private:
    Ref<Device> device_;
};

/// Two connected ports.
class VerbsPosts : public testing::TestWithParam<DeviceChoice>, public Pair {
protected:
    void SetUp() override {
        OneDevice component(*GetParam().device);
        open_pair(component);
        window.emplace(a->port, b->port, data.size());
        check_both(*window, 0, 8);
        b->paused = true;
        tap.emplace(*GetParam().device);
    }

    Tap::Counts counts_once_over(std::span<const Done> done) {
        for (const Done& each : done) wait(each);
        linger();
        return std::exchange(tap->counts, {});
    }

    Bytes data = pattern(200000, 1);
    std::optional<Window> window;
    std::optional<Tap> tap;
};

TEST_P(VerbsPosts, ASmallPutIsInlineAndSharesADoorbellWithItsConfirmation) {
    const std::uint64_t copied = a->port.traffic()[0].copied;
    std::array<Done, 1> done;
    EXPECT_TRUE(a->port.put(*peer, data.data(), 8, *window->remote, 0, done[0]));
    EXPECT_EQ(
        counts_once_over(done),
        (Tap::Counts{.doorbells = 1, .writes = 1, .fetches = 1, .signalled = 1, .inlined = 1}));
    EXPECT_EQ(a->port.traffic()[0].copied, copied);
}

TEST_P(VerbsPosts, ABatchOfPutsHasOneDoorbellOneReadAndOneCompletion) {
    std::array<Done, 16> done;
    a->port.begin_batch();
    for (std::size_t index = 0; index < done.size(); ++index) {
        auto word = load<std::uint64_t>(&data[8 * index]);
        EXPECT_TRUE(
            a->port.put(*peer, bytes_of(word).data(), 8, *window->remote, 8 * index, done[index]));
    }
    EXPECT_EQ(tap->counts.doorbells, 0U);
    a->port.end_batch();
    EXPECT_EQ(tap->counts.doorbells, 1U);
    EXPECT_EQ(
        counts_once_over(done),
        (Tap::Counts{.doorbells = 1, .writes = 16, .fetches = 1, .signalled = 1, .inlined = 16}));
    EXPECT_TRUE(holds(window->bytes.data(), ByteView(data).first(8 * done.size())));
}

TEST_P(VerbsPosts, ABatchOfGetsHasOneDoorbellAndOneCompletion) {
    fill(window->bytes.data(), data);
    std::array<Done, 16> done;
    Bytes got(100 * done.size());
    a->port.begin_batch();
    for (std::size_t index = 0; index < done.size(); ++index) {
        a->port.get(*peer, &got[100 * index], 100, *window->remote, 100 * index, done[index]);
    }
    EXPECT_EQ(counts_once_over(done), (Tap::Counts{.doorbells = 1, .fetches = 16, .signalled = 1}));
    EXPECT_TRUE(holds(data.data(), got));
}

TEST_P(VerbsPosts, APutInPlaceCompletesLocallyBeforeItsConfirmation) {
    const Ref<Exposure> exposure = a->port.expose(data.data(), data.size());
    std::array<Done, 1> done;
    EXPECT_FALSE(a->port.put(*peer, data.data(), data.size(), *window->remote, 0, done[0]));
    EXPECT_EQ(counts_once_over(done),
              (Tap::Counts{.doorbells = 1, .writes = 1, .fetches = 1, .signalled = 2}));
    EXPECT_TRUE(done[0].finished_locally);
}

TEST_P(VerbsPosts, AnAtomicAndItsGetShareADoorbell) {
    ONLY_IF(can.atomics != Rdma::none);
    EXPECT_TRUE(can.gets_follow_atomics);
    std::array<Done, 1> done;
    std::uint64_t earlier = 0;
    a->port.atomic_then_get(*peer, {Atomic::Kind::fetch_add, 1}, *window->remote, 0, earlier,
                            std::span(data).first(8), 8, done[0]);
    EXPECT_EQ(tap->counts.fetches, 2U) << "before any progress";
    EXPECT_EQ(counts_once_over(done), (Tap::Counts{.doorbells = 1, .fetches = 2, .signalled = 1}));
}

TEST_P(VerbsPosts, AChainThatTheLibraryRefusesFailsWholeAndOnce) {
    std::array<Done, 5> done;
    a->may_fail = true;
    a->port.begin_batch();
    for (Done& each : done) {
        each.may_fail = true;
        a->port.put(*peer, data.data(), 8, *window->remote, 0, each);
    }
    tap->refusal = EINVAL;
    counts_once_over(done);
    for (const Done& each : done) EXPECT_EQ(each.failure.code, EINVAL);
    EXPECT_EQ(a->failures.size(), 1U);

    tap->refusal = 0;
    send(*a, a->to(*a), {});
    until("a message on another queue pair", [&] { return a->inbox.size() == 1; });
}

TEST_P(VerbsPosts, OnlyARelaxedExposureHasRelaxedOrdering) {
    const Ref<Exposure> strict = a->port.expose(data.data(), data.size());
    EXPECT_EQ(last_access & IBV_ACCESS_RELAXED_ORDERING, 0U);
    EXPECT_EQ(strict->key.size(), 48U);
    a->port.expose(data.data(), data.size(), Ordering::relaxed);
    EXPECT_NE(last_access & IBV_ACCESS_RELAXED_ORDERING, 0U);
}

TEST_P(VerbsPosts, TheBellRingsWithNoHelpFromItsContextAndOneReadSilencesIt) {
    const int bell = b->port.bell_descriptors().at(0);
    for (int round = 0; round < 40; ++round) {  // more than it has buffers
        ASSERT_FALSE(readable(bell));
        Port::ring(*peer);
        linger();
        until("the bell", [&] { return readable(bell); });
        std::uint64_t ignored = 0;
        ASSERT_EQ(read(bell, &ignored, sizeof ignored), 8);
    }
    tap->on_datagram = [](std::uint32_t, verbs::Handshake& datagram) { ++datagram.secret; };
    Port::ring(*peer);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    EXPECT_FALSE(readable(bell)) << "for a stranger";
}

ON_VERBS_DEVICES(VerbsPosts);

}  // namespace
}  // namespace farside::btl::test
