#include "btl_sm/peer_memory.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>

#include "btl_sm/memory/arena.hpp"

namespace farside::btl::sm {
namespace {

/// A dead peer's process id may pass to a stranger, but not within this many milliseconds.
constexpr std::int64_t probe_lifetime = 100;

std::int64_t milliseconds() noexcept {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

std::byte* as_pointer(std::uint64_t address) noexcept {
    return reinterpret_cast<std::byte*>(address);
}

/// Returns 0 or an `errno` value.
int attach_and_copy(pid_t process, Direction direction, std::span<std::byte> local,
                    std::uint64_t remote) noexcept {
    const auto call = direction == Direction::to_peer ? process_vm_writev : process_vm_readv;
    while (!local.empty()) {
        const iovec here{local.data(), local.size()};
        const iovec there{as_pointer(remote), local.size()};
        const ssize_t copied = call(process, &here, 1, &there, 1, 0);
        if (copied <= 0) return copied < 0 ? errno : EFAULT;
        local = local.subspan(static_cast<std::size_t>(copied));
        remote += static_cast<std::uint64_t>(copied);
    }
    return 0;
}

Failure failure_of(int error) noexcept {
    switch (error) {
        case 0: return {};
        case ESRCH: return {Status::peer_failed, error, "the peer's process has ended"};
        case EFAULT: return {Status::out_of_range, error, "a buffer is not accessible memory"};
        case ENOMEM: return {Status::no_memory, error, "no kernel memory for cross-memory attach"};
        default: return {Status::transport_failed, error, "cross-memory attach was refused"};
    }
}

}  // namespace

std::optional<std::chrono::nanoseconds> time_to_attach() noexcept {
    using Clock = std::chrono::steady_clock;
    std::array<std::byte, 1> here{};
    std::array<std::byte, 1> there{};
    const auto remote = reinterpret_cast<std::uintptr_t>(there.data());
    const pid_t self = getpid();
    auto least = std::chrono::nanoseconds::max();
    for (int round = 0; round < 4; ++round) {  // the first calls find the caches cold
        for (const Direction direction : {Direction::to_peer, Direction::from_peer}) {
            const Clock::time_point start = Clock::now();
            if (attach_and_copy(self, direction, here, remote) != 0) return std::nullopt;
            least = std::min<std::chrono::nanoseconds>(least, Clock::now() - start);
        }
    }
    return least;
}

std::byte* PeerMemory::map(const Location& location, std::size_t size) const {
    Arena& arena = Arena::instance();
    if (arena.owns(peer_.inbox)) return as_pointer(location.pointer);
    return location.shared ? arena.view(location.shared, size).data() : nullptr;
}

int PeerMemory::probe() noexcept {
    const std::int64_t now = milliseconds();
    if (now < trusted_until_) return 0;
    // Finding the peer's address there shows that the process id means the peer in our namespace.
    std::array<std::byte, sizeof(Address)> found{};
    const int error =
        attach_and_copy(owner_process(peer_.inbox.owner), Direction::from_peer, found, peer_.home);
    if (error != 0 && error != EFAULT) return error;
    if (std::memcmp(found.data(), &peer_, sizeof peer_) != 0) return ESRCH;
    trusted_until_ = now + probe_lifetime;
    return 0;
}

Failure PeerMemory::copy(const Copy& transfer) noexcept {
    const auto [direction, local, remote, mapped] = transfer;
    if (!mapped) {
        if (const int error = probe()) return failure_of(error);
        const pid_t process = owner_process(peer_.inbox.owner);
        return failure_of(attach_and_copy(process, direction, local, remote));
    }
    if (direction == Direction::to_peer) {
        std::memmove(mapped, local.data(), local.size());
    } else {
        std::memmove(local.data(), mapped, local.size());
    }
    return {};
}

}  // namespace farside::btl::sm
