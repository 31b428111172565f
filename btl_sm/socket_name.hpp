#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>

namespace farside::btl::sm {

/// The address of a unix socket in the abstract namespace, where a name goes with its socket.
class SocketName {
public:
    explicit SocketName(std::uint64_t id) noexcept {
        constexpr std::string_view prefix = "farside-sm-";
        address_.sun_family = AF_UNIX;
        char* end = std::copy(prefix.begin(), prefix.end(), &address_.sun_path[1]);
        end = std::to_chars(end, std::end(address_.sun_path), id, 16).ptr;
        size_ = static_cast<socklen_t>(end - reinterpret_cast<char*>(&address_));
    }

    [[nodiscard]] const sockaddr* get() const noexcept {
        return reinterpret_cast<const sockaddr*>(&address_);
    }
    [[nodiscard]] socklen_t size() const noexcept { return size_; }

private:
    sockaddr_un address_{};
    socklen_t size_;
};

}  // namespace farside::btl::sm
