#pragma once

#include "btl_verbs/device.hpp"
#include "btl_verbs/memory.hpp"
#include "btl_verbs/queue/completion_queue.hpp"

namespace farside::btl::verbs {

class FrameListener {
public:
    /// `frame` is valid only during the call, and its buffer is posted again right after it.
    virtual void on_frame(std::uint32_t queue_number, std::size_t size_class,
                          ByteView frame) noexcept = 0;
    virtual void on_receive_failed(std::uint32_t queue_number, const Failure& failure) noexcept = 0;

protected:
    ~FrameListener() = default;
};

class ReceiveFragment final : public FreeListItem, public Work {
    OBJ_CLASS(ReceiveFragment, FreeListItem);

public:
    explicit ReceiveFragment(const Payload& memory) noexcept;

    /// Returns an `errno` value.
    [[nodiscard]] int post() noexcept;
    void finished(const ibv_wc& result) noexcept override;

private:
    class ReceiveQueue& queue_;
    const std::byte* frame_;
    ibv_sge entry_;
    ibv_recv_wr request_{};
};

/// The buffers of one size class, which all connections share. There are none until a peer comes.
class ReceiveQueue {
public:
    ReceiveQueue(const Device& device, ibv_pd& domain, PayloadSource& memory,
                 std::size_t size_class, FrameListener& listener);

    /// The most buffers that such a queue ever posts.
    static std::size_t max_buffers(const Device& device, std::size_t size_class) noexcept;

    /// How many buffers of a size class one connection may fill.
    static std::size_t buffers_per_connection(const Settings& settings, std::size_t size_class,
                                              bool one_queue_pair) noexcept;

    /// Creates the queue at the first call.
    ibv_srq& get();
    /// Makes sure of that many more buffers, unless the queue is at its limit. From there on, the
    /// adapter holds back a sender that finds no buffer.
    void reserve(std::size_t buffers);
    /// The buffers stay posted, for the next connection.
    void unreserve(std::size_t buffers) noexcept { reserved_ -= buffers; }

private:
    friend ReceiveFragment;

    ibv_pd& domain_;
    FrameListener& listener_;
    std::size_t size_class_;
    std::size_t max_buffers_;
    std::size_t reserved_ = 0;
    FreeList<ReceiveFragment> fragments_;
    Handle<ibv_srq> queue_;
};

}  // namespace farside::btl::verbs
