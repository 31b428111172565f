#pragma once

#include "btl_verbs/device.hpp"
#include "btl_verbs/queue/completion_queue.hpp"
#include "btl_verbs/queue/fragments.hpp"

namespace farside::btl::verbs {

class HandshakeListener {
public:
    /// Anyone on the fabric may have sent it.
    virtual void on_handshake(const Handshake& handshake) noexcept = 0;

protected:
    ~HandshakeListener() = default;
};

/// The unreliable queue pair that carries handshakes. Unlike librdmacm, it needs no IP address on
/// InfiniBand, and no thread or descriptor of its own.
class DatagramQueue {
public:
    /// Of the send queue, and of the receive queue.
    static constexpr std::size_t depth = 16;

    DatagramQueue(const Device& device, ibv_pd& domain, PayloadSource& memory,
                  CompletionQueue& completions, HandshakeListener& listener);

    [[nodiscard]] std::uint32_t number() const noexcept { return pair_->qp_num; }

    /// Like the network, drops the handshake if there is no room for it. Returns an `errno` value.
    [[nodiscard]] int send(ibv_ah& route, std::uint32_t queue_number,
                           const Handshake& handshake) noexcept;

private:
    /// A buffer that either always sends or always receives.
    class Datagram final : public FreeListItem, public Work {
        OBJ_CLASS(Datagram, FreeListItem);

    public:
        explicit Datagram(const Payload& memory) noexcept;

        // These return an `errno` value.
        [[nodiscard]] int send(ibv_ah& route, std::uint32_t queue_number,
                               const Handshake& handshake) noexcept;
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

    HandshakeListener& listener_;
    FreeList<Datagram> datagrams_;
    Handle<ibv_qp> pair_;
};

}  // namespace farside::btl::verbs
