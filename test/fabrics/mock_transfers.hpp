#pragma once

#include <algorithm>

#include "test/btl/station.hpp"

namespace farside::btl::test {

/// A context that starts small transfers to itself, over a mock library.
class MockTransfers {
public:
    explicit MockTransfers(Device& device) : station(device, 1) {}

    void put(int count = 1) {
        for (; count > 0; --count)
            expect_in_flight(station->put(peer, local(), {key_.get(), 8}, next()));
    }
    void get() { expect_in_flight(station->get(peer, local(), {key_.get(), 0}, next())); }
    void add() {
        expect_in_flight(
            station->atomic(peer, {Atomic::Kind::fetch_add, 1}, {key_.get(), 0}, earlier_, next()));
    }

    /// After making progress, a letter for each transfer so far: '-' for one of which nothing has
    /// been heard, and else Local, Complete or Failed.
    std::string states() {
        while (station->progress() > 0) continue;
        std::string letters;
        for (const State& state : states_) letters += state.letter;
        return letters;
    }

    Station station;
    Endpoint& peer = station->connect(station->address());

private:
    struct State final : Completion {
        void complete_locally() noexcept override { EXPECT_EQ(std::exchange(letter, 'L'), '-'); }
        void complete(const Failure& failure) noexcept override {
            EXPECT_TRUE(letter == '-' || letter == 'L') << "it completed twice";
            letter = failure ? 'F' : 'C';
        }
        char letter = '-';
    };

    static void expect_in_flight(Posted posted) { EXPECT_EQ(posted, Posted::in_flight); }
    State& next() { return states_.emplace_back(); }
    [[nodiscard]] LocalSpan local() const { return {region_->start + 16, 8, region_.get()}; }

    Ref<Region> region_ = station->allocate_region(64);
    Ref<RemoteKey> key_ = station->import_key(peer, region_->key);
    std::deque<State> states_;
    std::uint64_t earlier_ = 0;
};

/// The names of `devices`, each followed by a space.
inline std::string names_of(const std::vector<Ref<Device>>& devices) {
    std::string names;
    for (const Ref<Device>& device : devices) names += device->name + " ";
    return names;
}

}  // namespace farside::btl::test
