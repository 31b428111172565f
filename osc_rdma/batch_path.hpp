#pragma once

#include <mutex>

#include "osc_rdma/conversation.hpp"

namespace farside::osc {

/// FastPath's counterpart for ranks that are reached by messages: it adds a short, dense operation
/// to a batch that is already open, and so serves all of a burst but its first. It is inline for
/// the same reason, and likewise returns false, having done nothing, for whatever is unusual or
/// wrong.
///
/// The budget: no allocation, no system call, and with one thread no locked instruction.
class BatchPath {
public:
    explicit BatchPath(FastPath& path) noexcept : path_(path) {}

    [[nodiscard, gnu::always_inline]] bool try_put(const void* origin,
                                                   const Target& target) noexcept {
        return try_append(Kind::put, wire::Action::put, Op::no_op, target, origin, nullptr);
    }

    [[nodiscard, gnu::always_inline]] bool try_get(void* result, const Target& target) noexcept {
        return try_append(Kind::get, wire::Action::get, Op::no_op, target, nullptr, result);
    }

    [[nodiscard, gnu::always_inline]] bool try_accumulate(const void* origin, const Target& target,
                                                          Op op) noexcept {
        return op != Op::no_op && !path_.nic_atomics && target.type->allows(op) &&
               try_append(Kind::accumulate, wire::Action::accumulate, op, target, origin, nullptr);
    }

private:
    /// What copy_bytes() moves without a call.
    static constexpr std::size_t max_size = 32;

    [[gnu::always_inline]] bool try_append(Kind kind, wire::Action action, Op op,
                                           const Target& target, const void* data,
                                           void* result) noexcept {
        const Member* member = path_.member_with(Reach::indirect, target.rank);
        if (!member) return false;
        const Run run = FastPath::locate(*member, target);
        if (run.length == 0 || run.length > max_size) return false;

        const ShortOperation operation{{action, 0, op, target.type->element(),
                                        static_cast<std::uint32_t>(run.length), run.offset},
                                       data,
                                       result};
        if (!path_.progress_.try_lock_at_once()) return false;
        const std::lock_guard guard(path_.progress_, std::adopt_lock);
        Conversation* conversation = member->conversation;
        if (!conversation || !conversation->origin.try_append(operation)) return false;
        path_.tally_.count(kind, Path::message, run.length);
        return true;
    }

    FastPath& path_;
};

}  // namespace farside::osc
