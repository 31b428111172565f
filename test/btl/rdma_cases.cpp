// The contract for regions, put, get and atomics.

#include <sys/mman.h>

#include "test/btl/contexts.hpp"

namespace farside::btl::test {
namespace {

/// Memory of one node, as another sees it.
struct Target {
    Bytes storage;
    Ref<Region> region;
    Ref<RemoteKey> key;

    [[nodiscard]] std::byte* memory() const { return region->start; }
    [[nodiscard]] RemoteAddress at(std::uint64_t offset) const { return {key.get(), offset}; }
};

/// The origin's side of a transfer.
struct Local {
    Bytes bytes;
    Ref<Region> region;

    LocalSpan span(std::size_t offset, std::size_t size) {
        return {bytes.data() + offset, size, region.get()};
    }
};

class Transfers : public Contexts {
protected:
    void SetUp() override {
        ONLY_IF(puts || gets || atomics);
        open();
        open();
    }

    Node& origin() { return nodes[0]; }
    Node& owner() { return nodes[1]; }
    Endpoint& peer() { return origin().to(owner()); }

    Target target(std::size_t size, bool allocated = false) {
        Target made;
        if (allocated || !can.registers_memory) {
            made.region = owner()->allocate_region(size);
        } else {
            made.storage.resize(size + 8);  // regions needn't start at a page or a cache line
            made.region = owner()->register_memory(&made.storage[8], size, Access::remote);
            EXPECT_EQ(made.memory(), &made.storage[8]);
        }
        EXPECT_GE(made.region->size, size);
        std::fill_n(made.memory(), size, std::byte{0});
        made.key = origin()->import_key(peer(), made.region->key);
        return made;
    }

    Local local(Bytes bytes, Access access) {
        Local made{std::move(bytes), {}};
        if (can.needs_local_region) {
            made.region = origin()->register_memory(made.bytes.data(), made.bytes.size(), access);
        }
        return made;
    }

    void post(Node& node, Done& done, const std::function<Posted()>& operation) {
        retry(node, [&] {
            node.asleep = false;
            const Posted posted = operation();
            if (posted == Posted::done) done.finish();
            if (posted == Posted::failed) done.finish(node->last_failure());
            if (posted == Posted::in_flight) {
                EXPECT_TRUE(node->busy());
            }
            return posted != Posted::try_again;
        });
    }

    void wait(const Done& done) {
        until("a completion", [&] { return done.finished; });
    }

    /// Checks, at the moment of completion, that the target has the data and no byte more.
    void check_put(const Target& to, std::size_t offset, std::size_t size) {
        const std::size_t skew = offset % 5;
        Local from = local(pattern(skew + size, ++seed_), Access::local_read);
        const std::size_t first = offset - std::min<std::size_t>(offset, 16);
        Bytes expected(to.memory() + first,
                       to.memory() + std::min(offset + size + 16, to.region->size));
        fill(&expected[offset - first], ByteView(from.bytes).subspan(skew));
        Done done;
        done.then = [&] {
            EXPECT_TRUE(holds(to.memory() + first, expected)) << size << " bytes to " << offset;
        };
        post(origin(), done,
             [&] { return origin()->put(peer(), from.span(skew, size), to.at(offset), done); });
        wait(done);
    }

    void check_get(const Target& from, std::size_t offset, std::size_t size) {
        const std::size_t skew = offset % 5;
        const Bytes data = pattern(size, ++seed_);
        fill(from.memory() + offset, data);
        Local to = local(Bytes(skew + size + 16), Access::local_write);
        Bytes expected = to.bytes;
        fill(&expected[skew], data);
        Done done;
        done.then = [&] { EXPECT_TRUE(to.bytes == expected) << size << " bytes from " << offset; };
        post(origin(), done,
             [&] { return origin()->get(peer(), to.span(skew, size), from.at(offset), done); });
        wait(done);
    }

    void check_both(const Target& memory, std::size_t offset, std::size_t size) {
        if (puts) check_put(memory, offset, size);
        if (gets) check_get(memory, offset, size);
    }

    std::uint64_t atomic(const Atomic& operation, RemoteAddress word) {
        std::uint64_t result = 0xBAD;
        Done done;
        post(origin(), done,
             [&] { return origin()->atomic(peer(), operation, word, result, done); });
        wait(done);
        return result;
    }

    const bool puts = can.put != Rdma::none;
    const bool gets = can.get != Rdma::none;
    const bool atomics = can.atomics != Rdma::none;
    const std::size_t longest = std::min<std::size_t>(can.max_transfer, 1U << 20U);
    const std::size_t medium = std::min<std::size_t>(can.max_transfer, 20000);

private:
    std::uint64_t seed_ = 0;
};

TEST_P(Transfers, EverySizeAndOffsetCompletesRemotely) {
    ONLY_IF(puts || gets);
    const Target memory = target(longest + 5000);
    for (std::size_t power = 2; power <= longest; power *= 2) {
        for (const std::size_t size : {power - 1, power, std::min(power + 1, longest)}) {
            for (const std::size_t offset : {0, 3, 4093}) check_both(memory, offset, size);
            ASSERT_FALSE(HasFailure());
        }
    }
    check_both(memory, 5000, longest);
    check_both(memory, longest + 4999, 1);
}

TEST_P(Transfers, AnAllocatedRegionIsATarget) {
    ONLY_IF(puts || gets);
    const Target first = target(medium + 1, true);
    const Target second = target(1, true);
    check_both(first, 1, medium);
    check_both(second, 0, 1);
}

TEST_P(Transfers, AContextReachesItsOwnMemory) {
    ONLY_IF(puts);
    const Ref<Region> region = origin()->allocate_region(medium);
    Endpoint& self = origin().to(origin());
    const Ref<RemoteKey> key = origin()->import_key(self, region->key);
    Local from = local(pattern(medium, 1), Access::local_read);
    Done done;
    post(origin(), done, [&] {
        return origin()->put(self, from.span(0, medium), {key.get(), 0}, done);
    });
    wait(done);
    EXPECT_TRUE(holds(region->start, from.bytes));
}

TEST_P(Transfers, ManyAtOnceEachCompleteOnce) {
    ONLY_IF(puts || gets);
    const std::size_t size = std::min<std::size_t>(can.max_transfer, 333);
    std::vector<Done> done(3000);
    const Target memory = target(size * done.size());
    const Bytes data = pattern(size * done.size(), 1);
    Local mine = local(Bytes(data.size()), Access::local_write);
    const auto is_put = [&](std::size_t index) { return !gets || (puts && index % 3 != 0); };
    for (std::size_t index = 0; index < done.size(); ++index) {
        const std::size_t at = index * size;
        fill((is_put(index) ? mine.bytes.data() : memory.memory()) + at, {&data[at], size});
        post(origin(), done[index], [&] {
            return is_put(index)
                       ? origin()->put(peer(), mine.span(at, size), memory.at(at), done[index])
                       : origin()->get(peer(), mine.span(at, size), memory.at(at), done[index]);
        });
    }
    settle();
    for (const Done& each : done) ASSERT_TRUE(each.finished);
    EXPECT_TRUE(holds(memory.memory(), data));
    EXPECT_TRUE(mine.bytes == data);
}

TEST_P(Transfers, ACompletionMayPostTheNextOperation) {
    ONLY_IF(puts);
    std::vector<Done> done(200);
    const Target memory = target(done.size());
    Local from = local(pattern(done.size(), 1), Access::local_read);
    std::size_t next = 0;
    const auto post_more = [&] {
        while (next < done.size() && (next == 0 || done[next - 1].finished)) {
            const Posted posted =
                origin()->put(peer(), from.span(next, 1), memory.at(next), done[next]);
            ASSERT_NE(posted, Posted::failed);
            if (posted == Posted::try_again) return;
            done[next++].finished = posted == Posted::done;
        }
    };
    for (Done& each : done) each.then = post_more;
    until("the chain", [&] {
        post_more();
        return done.back().finished;
    });
    EXPECT_TRUE(holds(memory.memory(), from.bytes));
}

TEST_P(Transfers, HardwareNeedsNothingOfTheTarget) {
    ONLY_IF(can.put == Rdma::hardware || can.get == Rdma::hardware);
    const Target memory = target(medium + 8);
    check_both(memory, 8, 1);
    settle();
    owner().paused = true;
    if (can.put == Rdma::hardware) check_put(memory, 8, medium);
    if (can.get == Rdma::hardware) check_get(memory, 8, medium);
    if (can.atomics == Rdma::hardware) {
        EXPECT_EQ(atomic({Atomic::Kind::fetch_add, 1}, memory.at(0)), 0U);
    }
}

TEST_P(Transfers, SleepersAreWokenOnBothSides) {
    origin().sleeper = owner().sleeper = true;
    const Target memory = target(medium + 8);
    for (std::uint64_t round = 0; round < 10; ++round) {
        check_both(memory, 8, round % 2 == 0 ? 1 : medium);
        if (atomics) {
            EXPECT_EQ(atomic({Atomic::Kind::fetch_add, 1}, memory.at(0)), round);
        }
    }
}

TEST_P(Transfers, MemoryMappedAgainAtOneAddressIsNotStale) {
    ONLY_IF(can.registers_memory && (puts || gets));
    const std::size_t size = std::min<std::size_t>(can.max_transfer, 1U << 17U);
    void* place = nullptr;
    for (std::uint64_t round = 0; round < 4; ++round) {
        // MAP_FIXED unmaps the old pages and maps new ones with no gap for another thread to take.
        place = mmap(place, 2 * size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
        ASSERT_NE(place, MAP_FAILED);
        auto* theirs = static_cast<std::byte*>(place);
        std::byte* mine = theirs + size;
        const Ref<Region> remote = owner()->register_memory(theirs, size, Access::remote);
        const Ref<Region> region = origin()->register_memory(mine, size, Access::local_write);
        const Ref<RemoteKey> key = origin()->import_key(peer(), remote->key);

        const bool put = !gets || (puts && round % 2 == 1);
        const Bytes data = pattern(size, round);
        fill(put ? mine : theirs, data);
        const LocalSpan span{mine, size, region.get()};
        Done done;
        post(origin(), done, [&] {
            return put ? origin()->put(peer(), span, {key.get(), 0}, done)
                       : origin()->get(peer(), span, {key.get(), 0}, done);
        });
        wait(done);
        EXPECT_TRUE(holds(put ? theirs : mine, data)) << "round " << round;
    }
    munmap(place, 2 * size);
}

TEST_P(Transfers, AnInlinePutNeedsNoRegionAndFreesItsSourceAtOnce) {
    ONLY_IF(can.max_inline > 0);
    const Target memory = target(can.max_inline * can.max_inline);
    Bytes expected(memory.memory(), memory.memory() + can.max_inline * can.max_inline);
    std::vector<Done> done(can.max_inline);
    Bytes source;
    for (std::size_t size = 1; size <= can.max_inline; ++size) {
        if (size % 16 == 8) origin()->begin_batch();
        if (size % 16 == 0) origin()->end_batch();
        const std::size_t offset = (size - 1) * can.max_inline;
        source = pattern(size, size);
        fill(&expected[offset], source);
        const auto put = [&] {
            return origin()->put(peer(), {source.data(), size}, memory.at(offset), done[size - 1]);
        };
        const Posted posted = put();
        if (posted == Posted::done) done[size - 1].finish();
        if (posted == Posted::try_again || posted == Posted::failed)
            post(origin(), done[size - 1], put);
        std::ranges::fill(source, std::byte{0});
    }
    for (const Done& each : done) wait(each);
    EXPECT_TRUE(holds(memory.memory(), expected));
}

TEST_P(Transfers, AStubOfAKeyIsRefused) {
    const Target memory = target(8);
    ONLY_IF(memory.region->key.size() > 3);
    const Bytes stub(memory.region->key.data(), memory.region->key.data() + 3);
    EXPECT_THROW(origin()->import_key(peer(), stub), Error);
}

TEST_P(Transfers, AtomicsReturnTheEarlierValueAndTouchOneWord) {
    ONLY_IF(atomics);
    const Target memory = target(24);
    const std::uint64_t big = 0x0123456789ABCDEFU;
    EXPECT_EQ(atomic({Atomic::Kind::fetch_add, big}, memory.at(8)), 0U);
    EXPECT_EQ(load<std::uint64_t>(memory.memory() + 8), big);
    EXPECT_EQ(atomic({Atomic::Kind::fetch_add, UINT64_MAX}, memory.at(8)), big);
    EXPECT_EQ(atomic({Atomic::Kind::compare_swap, 5, big}, memory.at(8)), big - 1);
    EXPECT_EQ(atomic({Atomic::Kind::compare_swap, ~big, big - 1}, memory.at(8)), big - 1);
    EXPECT_EQ(load<std::uint64_t>(memory.memory()), 0U);
    EXPECT_EQ(load<std::uint64_t>(memory.memory() + 8), ~big);
    EXPECT_EQ(load<std::uint64_t>(memory.memory() + 16), 0U);
}

TEST_P(Transfers, AtomicsFromSeveralOriginsNeverCollide) {
    ONLY_IF(atomics);
    open();
    const Target memory = target(8);
    std::vector<Ref<RemoteKey>> keys;
    for (const Node& node : nodes)
        keys.push_back(node->import_key(node.to(owner()), memory.region->key));
    std::vector<Done> done(900);
    std::vector<std::uint64_t> tickets(done.size());
    for (std::size_t index = 0; index < done.size(); ++index) {
        Node& node = nodes[index % nodes.size()];
        post(node, done[index], [&] {
            return node->atomic(node.to(owner()), {Atomic::Kind::fetch_add, 1},
                                {keys[index % keys.size()].get(), 0}, tickets[index], done[index]);
        });
    }
    for (const Done& each : done) wait(each);
    std::sort(tickets.begin(), tickets.end());
    for (std::size_t index = 0; index < tickets.size(); ++index) ASSERT_EQ(tickets[index], index);
    EXPECT_EQ(load<std::uint64_t>(memory.memory()), tickets.size());
}

ON_EVERY_DEVICE(Transfers);

}  // namespace
}  // namespace farside::btl::test
