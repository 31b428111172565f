#include "opal/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace farside {
namespace {

bool membarrier(int command) noexcept { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

void BiasedLock::settle_in() noexcept {
    if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) {
        owner_fences_.store(false, std::memory_order_seq_cst);
    }
}

void BiasedLock::admit_several_owners() noexcept {
    if (several_owners_.exchange(true)) return;
    for (Backoff backoff; owner_inside();) backoff.pause();
}

bool BiasedLock::try_lock_as_guest() noexcept {
    if (owner_inside()) return false;
    guest_inside_.store(true, std::memory_order_relaxed);
    memory_fence(std::memory_order_seq_cst);
    const bool fenced = owner_fences_.load(std::memory_order_relaxed) ||
                        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    if (fenced && !owner_inside()) return true;
    unlock_as_guest();
    return false;
}

void BiasedLock::wait_for_owners() noexcept {
    contenders_.fetch_add(1, std::memory_order_relaxed);
    for (Backoff backoff; !win_among_owners();) backoff.pause();
    contenders_.fetch_sub(1, std::memory_order_relaxed);
}

void BiasedLock::wait_for_guest() const noexcept {
    for (Backoff backoff; guest_inside_.load(std::memory_order_acquire);) backoff.pause();
}

}  // namespace farside
