#pragma once

#include <poll.h>
#include <sched.h>

#include "test/btl_sm/processes.hpp"

namespace farside::btl::sm::test {

inline Bytes pattern(std::size_t size, std::size_t seed) {
    Bytes bytes(size);
    for (std::size_t at = 0; at < size; ++at) {
        bytes[at] = static_cast<std::byte>(at + at / 251 + seed * 7);
    }
    return bytes;
}

/// A context, and a record of all that happens to it.
class Station final : Receiver, Completion {
public:
    Station() : context(load_component("sm").discover({}).front()->open({1, this})) {}

    /// Swaps addresses with the station at the other end.
    void meet(const Line& line) {
        line.send(context->address());
        peer = &context->connect(line.receive());
    }

    void poll() const {
        if (context->progress() == 0) sched_yield();
    }
    void poll_until(const std::function<bool()>& condition) const {
        while (!condition()) poll();
    }
    /// Never spins, so a lost wake-up hangs.
    void sleep_until(const std::function<bool()>& condition) const {
        while (context->progress(), !condition()) {
            const Sleep sleep = context->prepare_to_sleep();
            pollfd doorbell{context->wait_descriptor(), POLLIN, 0};
            if (sleep != Sleep::not_now) ::poll(&doorbell, 1, sleep == Sleep::briefly ? 1 : -1);
        }
    }

    Posted try_send(ByteView message, bool wants_completion = false) {
        Fragment* fragment = context->allocate(message.size());
        if (!fragment) return Posted::try_again;
        std::copy(message.begin(), message.end(), fragment->payload);
        fragment->length = message.size();
        if (wants_completion) fragment->completion = this;
        const Posted posted = context->send(*peer, *fragment);
        if (posted == Posted::try_again || posted == Posted::failed) context->release(*fragment);
        return posted;
    }
    void send(ByteView message) {
        sleep_until([&] { return try_send(message) != Posted::try_again; });
    }

    Status put(Bytes& from, const RemoteKey& key, std::uint64_t offset) {
        return finish(context->put(*peer, {from.data(), from.size()}, {&key, offset}, *this));
    }
    Status get(Bytes& to, const RemoteKey& key, std::uint64_t offset) {
        return finish(context->get(*peer, {to.data(), to.size()}, {&key, offset}, *this));
    }

    std::vector<Bytes> messages;
    std::vector<Status> completions;
    std::vector<Status> failures;
    Ref<Context> context;
    Endpoint* peer = nullptr;

private:
    Status finish(Posted posted) {
        if (posted == Posted::done) return Status::ok;
        if (posted == Posted::failed) return context->last_failure().status;
        completions.clear();
        sleep_until([&] { return !completions.empty(); });
        return completions.front();
    }

    void on_message(std::uint64_t /*source*/, std::uint8_t /*tag*/,
                    ByteView payload) noexcept override {
        messages.emplace_back(payload.begin(), payload.end());
    }
    void on_failure(Endpoint& /*peer*/, const Failure& failure) noexcept override {
        failures.push_back(failure.status);
    }
    void complete(const Failure& failure) noexcept override {
        completions.push_back(failure.status);
    }
};

}  // namespace farside::btl::sm::test
