#pragma once

#include <vector>

#include "btl_verbs/device.hpp"
#include "btl_verbs/queue/completion_queue.hpp"
#include "btl_verbs/queue/fragments.hpp"

namespace farside::btl::verbs {

/// Whose work a request is.
enum class Purpose : std::uint8_t { control, message, transfer };

class SendListener {
public:
    /// The queue pair is of no more use. Returns the failure to give to all that it still holds.
    virtual const Failure& on_broken(const Failure& cause) noexcept = 0;
    /// Ends a message or a transfer. Returns what to tell its holder.
    virtual Failure on_retired(Purpose purpose, const Failure& failure) noexcept = 0;

protected:
    ~SendListener() = default;
};

/// One reliable queue pair, seen from its sending end.
///
/// Few requests are signalled: a completion retires all before it. Whenever requests would be left
/// with no signalled one after them, a one-byte read follows. So a burst costs about one completion
/// per round trip, and that same read proves that earlier writes are in the peer's memory, which
/// their own completions would not.
class QueuePair {
public:
    struct Shape {
        std::uint32_t depth;  ///< a power of two
        std::uint32_t max_inline;
        ibv_srq* receives;
    };

    /// `flags` holds this end's RingFlags.
    QueuePair(const Device& device, ibv_pd& domain, CompletionQueue& completions,
              const Shape& shape, const ExposedBlock& flags, SendListener& listener);

    [[nodiscard]] std::uint32_t number() const noexcept { return pair_->qp_num; }

    /// Ties the pair to the peer's at `index`. Nothing may be posted until the peer has done so
    /// too.
    void connect(const Device& device, const Handshake& peer, std::size_t index,
                 std::uint32_t first_packet);
    /// Makes all that is posted end soon.
    void halt() noexcept;
    /// After halt(), ends what no completion would. Calls back.
    void retire_stranded(const Failure& failure) noexcept;

    /// Enough for any one post; or for a write and then a read.
    [[nodiscard]] bool has_room() const noexcept {
        constexpr std::size_t needed = 3;
        return posted_ - retired_ + needed <= slots_.size() && completions_.can_lend(needed);
    }

    // These need has_room(). They return `in_flight` if `holder` will be finished, `done` if the
    // memory is free already, or `failed`, having told the listener.

    /// For a request that is finished when its memory may be used again.
    Posted post_frame(Request& request, Outgoing& holder, Purpose purpose) noexcept;
    /// For a write that is finished when its data is in the peer's memory.
    Posted post_write(Request& request, Outgoing* holder, Purpose purpose) noexcept;
    /// For a read or an atomic operation.
    Posted post_fetch(Request& request, Outgoing& holder, Purpose purpose) noexcept;

private:
    struct Slot final : Work {
        void finished(const ibv_wc& result) noexcept override { queue->complete(*this, result); }

        QueuePair* queue = nullptr;
        Outgoing* holder = nullptr;
        Purpose purpose = Purpose::control;
        bool signalled = false;
    };

    Slot& slot_at(std::size_t count) noexcept { return slots_[count & (slots_.size() - 1)]; }
    [[nodiscard]] bool signal_is_due() const noexcept {
        return signals_awaited_ == 0 || since_signal_ >= slots_.size() / 4;
    }
    bool post(Request& request, unsigned flags, Outgoing* holder, Purpose purpose) noexcept;
    void confirm() noexcept;
    void complete(const Slot& last, const ibv_wc& result) noexcept;
    void retire_oldest(const Failure& failure) noexcept;

    CompletionQueue& completions_;
    SendListener& listener_;
    std::vector<Slot> slots_;
    std::size_t posted_ = 0;
    std::size_t retired_ = 0;
    std::size_t signals_awaited_ = 0;
    std::size_t since_signal_ = 0;
    std::uint32_t max_inline_;
    Request confirmation_;
    Handle<ibv_qp> pair_;
};

}  // namespace farside::btl::verbs
