#pragma once

#include "btl_verbs/completion_queue.hpp"
#include "btl_verbs/device.hpp"
#include "btl_verbs/fragments.hpp"

namespace farside::btl::verbs {

class GreetingListener {
public:
    /// Anyone on the fabric may have sent it.
    virtual void on_greeting(const Greeting& greeting) noexcept = 0;

protected:
    ~GreetingListener() = default;
};

/// The unreliable queue pair that carries handshakes. Unlike librdmacm, it needs no IP address on
/// InfiniBand, and no thread or descriptor of its own.
class DatagramQueue {
public:
    /// Of the send queue, and of the receive queue.
    static constexpr std::size_t depth = 16;

    DatagramQueue(const Device& device, ibv_pd& domain, PayloadSource& memory,
                  CompletionQueue& completions, GreetingListener& listener);

    [[nodiscard]] std::uint32_t number() const noexcept { return pair_->qp_num; }

    /// Like the network, drops the greeting if there is no room for it. Returns an `errno` value.
    [[nodiscard]] int send(ibv_ah& route, std::uint32_t queue_number,
                           const Greeting& greeting) noexcept;

private:
    /// A buffer that either always sends or always receives.
    class Datagram final : public FreeListItem, public Work {
        OBJ_CLASS(Datagram, FreeListItem);

    public:
        explicit Datagram(const Payload& memory) noexcept;

        // These return an `errno` value.
        [[nodiscard]] int send(ibv_ah& route, std::uint32_t queue_number,
                               const Greeting& greeting) noexcept;
        int await() noexcept;

        void finished(const ibv_wc& result) noexcept override;

    private:
        DatagramQueue& queue_;
        std::byte* data_;
        std::uint32_t size_;
        std::uint32_t local_key_;
        bool receives_ = false;
    };

    /// Returns an `errno` value.
    int enable_sending() noexcept;

    GreetingListener& listener_;
    FreeList<Datagram> datagrams_;
    Handle<ibv_qp> pair_;
};

}  // namespace farside::btl::verbs
