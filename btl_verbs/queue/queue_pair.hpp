#pragma once

#include <vector>

#include "btl_verbs/device.hpp"
#include "btl_verbs/queue/completion_queue.hpp"
#include "btl_verbs/queue/fragments.hpp"
#include "opal/intrusive_queue.hpp"

namespace farside::btl::verbs {

class QueuePair;

/// Whose work a request is.
enum class Purpose : std::uint8_t { control, message, transfer };

class SendListener {
public:
    /// The queue pair can carry nothing more. Returns the failure to give to all that it holds.
    virtual Failure on_broken(const Failure& cause) noexcept = 0;
    /// Ends a message or a transfer. Returns what to tell its holder.
    virtual Failure on_retired(Purpose purpose, const Failure& failure) noexcept = 0;

protected:
    ~SendListener() = default;
};

/// While this is open, a context's queue pairs chain their transfers in place of posting them.
class Batch {
public:
    [[nodiscard]] bool is_open() const noexcept { return is_open_; }
    void begin() noexcept { is_open_ = true; }
    void end() noexcept;

private:
    friend QueuePair;

    bool is_open_ = false;
    IntrusiveQueue<QueuePair> members_;
};

/// One reliable queue pair, seen from its sending end. It serves one connection after another.
///
/// Few requests are signalled: a completion stands for all before it. It shows only that the peer's
/// adapter has a write, so a write is finished by a later read or atomic, which shows that the
/// peer's memory has it. Where none would follow, a one-byte read does. So a burst costs about one
/// completion per round trip.
class QueuePair : NonMovable {
public:
    struct Shape {
        std::uint32_t depth;  ///< a power of two
        std::uint32_t max_inline;
        ibv_srq* receives;
    };

    /// Throws if the adapter refuses.
    QueuePair(const Device& device, ibv_pd& domain, CompletionQueue& completions, Batch& batch,
              const Shape& shape);

    [[nodiscard]] std::uint32_t number() const noexcept { return pair_->qp_num; }
    [[nodiscard]] std::uint32_t max_inline() const noexcept { return max_inline_; }

    /// Forgets any earlier peer. The completion queue must hold nothing more of that one's.
    /// `flags` holds this end's RingFlags.
    void assign(SendListener& listener, const PinnedBlock& flags);
    /// Ties the pair to the peer's at `index`. Nothing may be posted until the peer has done so
    /// too.
    void connect(const Handshake& peer, std::size_t index, std::uint32_t first_packet);
    /// Makes all that is posted end soon.
    void halt() noexcept;
    /// After halt(), ends what no completion would. Calls back.
    void retire_stranded(const Failure& failure) noexcept;

    [[nodiscard]] bool is_drained() const noexcept { return retired_ == posted_; }
    /// Not once the library has refused a post, after which completions can't be accounted for.
    [[nodiscard]] bool is_reusable() const noexcept { return !refused_; }
    /// Enough for any one post; or for a write and then a read.
    [[nodiscard]] bool has_room() const noexcept {
        constexpr std::size_t needed = 3;
        return posted_ - retired_ + needed <= slots_.size() && completions_.can_lend(needed);
    }

    // These need has_room(). A transfer's `request` must stay in place until it is finished.

    /// For a request that is finished when the peer's adapter has it. Returns `in_flight` if
    /// `holder` will be finished, which `signalled` makes sure of, or `done` if it is free already.
    Posted post_frame(Request& request, Outgoing& holder, Purpose purpose, bool signalled) noexcept;
    /// For a write that is finished when its data is in the peer's memory, and if it is `awaited`,
    /// locally before that.
    void post_write(Request& request, Outgoing* holder, Purpose purpose, bool awaited) noexcept;
    /// For a read or an atomic operation.
    void post_fetch(Request& request, Outgoing& holder, Purpose purpose) noexcept;
    /// Posts the one-byte read, which needs only the peer's adapter.
    void confirm() noexcept;

    QueuePair* next = nullptr;  ///< for Batch

private:
    friend Batch;

    enum class Kind : std::uint8_t { frame, write, fetch };
    struct Slot final : Work {
        void finished(const ibv_wc& result) noexcept override { queue->complete(*this, result); }

        QueuePair* queue = nullptr;
        Outgoing* holder = nullptr;
        Purpose purpose = Purpose::control;
        Kind kind = Kind::frame;
        bool awaited = false;
    };

    Slot& slot_at(std::size_t count) noexcept { return slots_[count & (slots_.size() - 1)]; }
    Slot& chain(Request& request, Kind kind, Outgoing* holder, Purpose purpose) noexcept;
    void signal_last() noexcept;
    void ring_doorbell() noexcept;
    void hold_for_batch(const Request& request) noexcept;
    void leave_batch() noexcept;
    void complete(const Slot& last, const ibv_wc& result) noexcept;
    void finish(Slot& slot, const Failure& failure) noexcept;

    const Device& device_;
    CompletionQueue& completions_;
    Batch& batch_;
    SendListener* listener_ = nullptr;
    std::vector<Slot> slots_;

    // Counts of requests, from the pair's creation.
    std::size_t posted_ = 0;  ///< the chain included
    std::size_t acknowledged_ = 0;
    std::size_t retired_ = 0;  ///< stops at the first write that is yet to be confirmed
    // What `posted_` was after the latest of each kind.
    std::size_t last_write_ = 0;
    std::size_t last_fetch_ = 0;
    std::size_t last_signal_ = 0;

    // The requests that the next doorbell is for.
    ibv_send_wr* first_ = nullptr;
    ibv_send_wr* last_ = nullptr;
    ibv_send_wr* last_awaited_ = nullptr;
    std::size_t held_bytes_ = 0;

    std::uint32_t max_inline_;
    bool in_batch_ = false;
    bool is_new_ = true;
    bool refused_ = false;
    Request confirmation_{IBV_WR_RDMA_READ, nullptr, 1, 0};
    Handle<ibv_qp> pair_;
};

}  // namespace farside::btl::verbs
