#pragma once

#include <new>
#include <vector>

#include "opal/progress.hpp"
#include "osc_rdma/router.hpp"
#include "osc_rdma/wire.hpp"

namespace farside::osc {

/// A message being written, with room left for its header. It is written straight into a
/// transport's fragment, or on the heap while the pool is empty, so that nobody waits for one:
/// the origins' credit already bounds how many there can be.
class Draft {
public:
    Draft() = default;
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft() { discard(); }

    /// Makes room for a body of `size` bytes, and for up to `most` where that costs nothing more.
    void open(Link& link, std::size_t size, std::size_t most) {
        link_ = &link;
        fragment_ = link.port().allocate(link.peer(), header_size + size);
        if (!fragment_) [[unlikely]]
            spare_.resize(header_size + size);
        start_ = fragment_ ? fragment_->payload : spare_.data();
        next_ = start_ + header_size;
        const std::size_t given = fragment_ ? fragment_->capacity - header_size : size;
        end_ = next_ + std::min(given / wire::alignment * wire::alignment, most);
        end_ = std::max(end_, next_ + size);
    }

    /// Moves to a larger buffer if need be, with a body of `most` bytes at the most. Returns
    /// whether there is room for `more`. So a message costs memory in proportion to what it holds.
    bool widen(std::size_t more, std::size_t most);

    void discard() noexcept {
        if (fragment_) link_->port().release(link_->peer(), *fragment_);
        forget();
    }

    [[nodiscard]] bool is_open() const noexcept { return start_ != nullptr; }
    /// 0 unless it is open.
    [[nodiscard]] std::size_t room() const noexcept { return end_ - next_; }
    [[nodiscard]] std::size_t size() const noexcept { return next_ - start_; }

    /// The next `size` bytes of the body, for the caller to fill.
    std::byte* claim(std::size_t size) noexcept { return std::exchange(next_, next_ + size); }
    /// Builds it in place: a copy would load in one piece what was just stored field by field, and
    /// that stalls the CPU.
    template <class T, class... Fields>
    void append(Fields... fields) noexcept {
        static_assert(sizeof(T) % wire::alignment == 0 && alignof(T) <= wire::alignment);
        new (claim(sizeof(T))) T{fields...};
    }

private:
    friend class Outbox;

    static constexpr std::size_t header_size = sizeof(wire::Header);

    void forget() noexcept {
        fragment_ = nullptr;
        start_ = next_ = end_ = nullptr;
    }

    std::byte* next_ = nullptr;
    std::byte* end_ = nullptr;
    std::byte* start_ = nullptr;
    btl::Fragment* fragment_ = nullptr;
    Link* link_ = nullptr;
    Bytes spare_;
};

/// Sends drafts, and keeps those that found no fragment until there is one.
class Outbox {
public:
    explicit Outbox(Progress& progress) noexcept : progress_(progress) {}

    /// Closes the draft.
    void send(Draft& draft, const wire::Header& header) {
        store(draft.start_, header);
        progress_.stir();
        if (draft.fragment_) [[likely]] {
            post(*draft.link_, *draft.fragment_, draft.size());
        } else {
            draft.spare_.resize(draft.size());
            waiting_.push_back({draft.link_, std::move(draft.spare_)});
        }
        draft.forget();
    }

    [[nodiscard]] bool empty() const noexcept { return waiting_.empty(); }

    /// Sends what it now can. Returns a link that can't ever get a fragment, if it meets one.
    Link* retry() noexcept;
    void drop_messages_to(const Process& process) noexcept;

private:
    struct Waiting {
        Link* link;
        Bytes message;
    };

    static void post(Link& link, btl::Fragment& fragment, std::size_t length) {
        fragment.length = length;
        fragment.tag = 0;
        link.port().send(link.peer(), fragment);
    }

    Progress& progress_;
    std::vector<Waiting> waiting_;
};

}  // namespace farside::osc
