#pragma once

#include <optional>

#include "opal/bytes.hpp"
#include "opal/system.hpp"

namespace farside::btl::tcp {

/// Sends memory without copying it: by way of a pipe, the socket gets references to its pages.
/// So the memory is read at any time until the peer has received it, as by RDMA.
class ZeroCopySender {
public:
    /// Below this, a burst gains more by sharing writes than by saving the copy.
    static constexpr std::size_t shortest_loan = 128U << 10U;

    /// Returns how many bytes the socket has taken, which is all of them unless it is full or
    /// broken; or nothing, if the next ones can only be copied.
    std::optional<std::size_t> lend(int socket, ByteView bytes, bool more_follow) noexcept;

private:
    bool open() noexcept;
    void discard(std::size_t size) noexcept;

    // Opened at the first loan. Between loans the pipe is empty.
    Descriptor inlet_;
    Descriptor outlet_;
    Descriptor drain_;
};

}  // namespace farside::btl::tcp
