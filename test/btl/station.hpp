#pragma once

#include <deque>
#include <optional>

#include "test/btl/harness.hpp"
#include "test/btl/setting.hpp"

namespace farside::btl::test {

struct Outcome final : Completion {
    void complete(const Failure& result) noexcept override {
        EXPECT_FALSE(failure.has_value()) << "an operation completed twice";
        failure = result;
    }

    [[nodiscard]] bool ended() const { return failure.has_value(); }
    [[nodiscard]] bool failed() const { return failure && *failure; }

    std::optional<Failure> failure;
};

/// A context, and all that it has been told.
struct Station final : Receiver {
    Station(Device& device, std::uint64_t name) : context(device.open({name, this})) {}

    Context* operator->() const { return context.get(); }

    Posted send(Endpoint& peer, ByteView payload) const {
        Fragment* fragment = context->allocate(payload.size());
        if (fragment == nullptr) return Posted::try_again;
        fill(fragment->payload, payload);
        fragment->length = payload.size();
        const Posted posted = context->send(peer, *fragment);
        if (posted == Posted::try_again || posted == Posted::failed) context->release(*fragment);
        return posted;
    }

    void on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept override {
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(payload.data()) % 8, 0U);
        inbox.push_back({source, tag, Bytes(payload.begin(), payload.end())});
    }

    void on_failure(Endpoint& /*peer*/, const Failure& failure) noexcept override {
        failures.push_back(failure);
    }

    /// Spoils the buffer, and so any message in it that has yet to be delivered.
    void on_buffer_released(ByteView buffer) noexcept override {
        ++buffers_released;
        std::memset(const_cast<std::byte*>(buffer.data()), 0xEE, buffer.size());
    }

    std::deque<Message> inbox;
    std::vector<Failure> failures;
    std::size_t buffers_released = 0;
    bool paused = false;
    Ref<Context> context;
};

}  // namespace farside::btl::test
