#pragma once

#include <algorithm>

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
    /// Of the send queue, and of the receive queue. All of a job's ranks may call one at once.
    static std::size_t depth_for(const Query& query) noexcept {
        return std::clamp<std::size_t>(query.ranks, 16, 512);
    }

    DatagramQueue(const Device& device, ibv_pd& domain, PayloadSource& memory,
                  CompletionQueue& completions, HandshakeListener& listener, std::size_t depth);

    [[nodiscard]] std::uint32_t number() const noexcept { return pair_->qp_num; }

    /// Like the network, drops the handshake if there is no room for it. Returns an `errno` value.
    [[nodiscard]] int send(const std::shared_ptr<ibv_ah>& route, std::uint32_t queue_number,
                           const Handshake& handshake) noexcept;

private:
    /// A buffer that either always sends or always receives.
    class Datagram final : public FreeListItem, public Work {
        OBJ_CLASS(Datagram, FreeListItem);

    public:
        explicit Datagram(const Payload& memory) noexcept;

        // These return an `errno` value.
        [[nodiscard]] int send(const std::shared_ptr<ibv_ah>& route, std::uint32_t queue_number,
                               const Handshake& handshake) noexcept;
        int await() noexcept;

        void finished(const ibv_wc& result) noexcept override;

    private:
        DatagramQueue& queue_;
        std::byte* data_;
        std::shared_ptr<ibv_ah> route_;  ///< while it is being sent
        std::uint32_t local_key_;
        bool receives_ = false;
    };

    /// Returns an `errno` value.
    int enable_sending() noexcept;

    HandshakeListener& listener_;
    /// A datagram that overflowed its buffer would stop the queue pair, so all spill into this.
    FreeList<PinnedBlock> overflow_memory_;
    const PinnedBlock& overflow_;
    FreeList<Datagram> datagrams_;
    Handle<ibv_qp> pair_;
};

}  // namespace farside::btl::verbs
