#pragma once

#include "osc_rdma/device/placement.hpp"
#include "osc_rdma/message/wire.hpp"
#include "osc_rdma/peer/peer_table.hpp"
#include "osc_rdma/route/protocol_table.hpp"
#include "osc_rdma/window/regions.hpp"

namespace farside::osc {

/// A put, get or accumulate whose arguments have been checked.
struct Operation {
    wire::Action action;
    Op op = Op::no_op;
    Buffer origin{};  ///< no type if the operation sends no data
    Buffer result{};  ///< no type if it fetches none
    int rank;
    std::int64_t offset = 0;  ///< of the target's first item, in bytes
    Interval span{};          ///< of all the target's bytes
    std::size_t count = 0;
    const Datatype* type = nullptr;
    Element element = Element::uint8;  ///< that an accumulate works on
    std::size_t size = 0;              ///< bytes of target memory that it moves
    bool dense = false;                ///< all its types are
    Placement placement{};

    [[nodiscard]] bool accumulates() const noexcept {
        return action != wire::Action::put && action != wire::Action::get;
    }
    [[nodiscard]] Direction direction() const noexcept {
        return action == wire::Action::put ? Direction::put : Direction::get;
    }
    /// It may be cut only at multiples of this.
    [[nodiscard]] std::size_t unit() const noexcept { return element_size(element); }
    [[nodiscard]] const std::byte* origin_base() const noexcept {
        return static_cast<const std::byte*>(origin.address);
    }
    [[nodiscard]] std::byte* result_base() const noexcept {
        return static_cast<std::byte*>(result.address);
    }
};

/// An operation that fits one record, and is never split: dense on all sides, and short.
struct ShortOperation {
    static constexpr std::size_t max_size = 1024;

    wire::Record record;
    const void* data;  ///< as much as wire::data_factor() says
    void* result;
};

// Each checks everything that can be known at the origin but the epoch, and refuses what is wrong.
Operation check_put(const PeerTable& peers, const Buffer& origin, const Target& target);
Operation check_get(const PeerTable& peers, const Buffer& result, const Target& target);
/// `result` is null for a plain accumulate.
Operation check_accumulate(const PeerTable& peers, const Buffer& origin, const Buffer* result,
                           const Target& target, Op op);
/// `operands` are the new value, then the expected one.
Operation check_compare_and_swap(const PeerTable& peers, void* operands, void* result,
                                 const Target& target);

/// Calls `visit(run)` for the operation's target memory, in runs of at most `limit` bytes whose
/// offsets are the window's, for as long as it returns true.
template <class Visit>
bool for_each_run(const Operation& operation, std::size_t limit, Visit&& visit) {
    Cursor cursor(*operation.type, operation.count);
    for (std::size_t left = operation.size; left != 0;) {
        Run run = cursor.next(std::min(left, limit));
        left -= run.bytes();
        run.offset += operation.offset;
        if (!visit(run)) return false;
    }
    return true;
}

}  // namespace farside::osc
