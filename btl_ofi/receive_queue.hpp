#pragma once

#include <cstdint>
#include <vector>

#include "btl_ofi/local_endpoint.hpp"
#include "btl_ofi/memory.hpp"

namespace farside::btl::ofi {

/// Room for one message or, with multi-receive, for as many as fit.
class ReceiveBuffer final : public FreeListItem {
    OBJ_CLASS(ReceiveBuffer, FreeListItem);

public:
    explicit ReceiveBuffer(const Payload& payload);

    [[nodiscard]] ByteView bytes() const noexcept {
        return {static_cast<const std::byte*>(segment.iov_base), segment.iov_len};
    }

    RequestContext context;
    iovec segment;
    void* descriptor;
    fi_msg request;

    // For multi-receive.
    bool open = false;          ///< we count on the provider to put more messages in it
    bool released = false;      ///< the provider will start no more messages in it
    std::size_t extent = 0;     ///< where the furthest finished message ends
    std::size_t delivered = 0;  ///< bytes of finished messages
};

/// Keeps receive buffers posted, and hands what arrives in them to the Receiver.
class ReceiveQueue {
public:
    ReceiveQueue(const LocalEndpoint& local, const Provider& provider, MemoryRegistry& registry,
                 std::size_t longest_message, std::uint64_t secret, Receiver& receiver);

    [[nodiscard]] ByteView message_in(const ReceiveBuffer& buffer,
                                      const fi_cq_data_entry& entry) const noexcept {
        return multi_receive_ ? ByteView(static_cast<const std::byte*>(entry.buf), entry.len)
                              : buffer.bytes().first(entry.len);
    }
    void on_received(ReceiveBuffer& buffer, const fi_cq_data_entry& entry) noexcept;
    void on_error(ReceiveBuffer& buffer, const fi_cq_err_entry& entry) noexcept;

    /// Whether fewer buffers are posted than should be.
    [[nodiscard]] bool wants_buffers() const noexcept { return open_ < wanted_; }
    /// Posts as many as it can. What fails is left for the next call.
    void replenish() noexcept;
    /// The same, but throws.
    void post_buffers();

private:
    void deliver_message(ByteView message) noexcept;
    void track_extent(ReceiveBuffer& buffer, ByteView finished, bool released) noexcept;
    void close(ReceiveBuffer& buffer) noexcept;

    fid_ep* endpoint_;
    Receiver& receiver_;
    std::uint64_t secret_;
    std::size_t longest_message_;
    bool multi_receive_;
    bool releases_early_;
    std::size_t wanted_;
    std::size_t open_ = 0;
    FreeList<ReceiveBuffer> buffers_;
    std::vector<std::uint64_t> aligned_;
};

}  // namespace farside::btl::ofi
