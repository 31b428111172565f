#pragma once

#include <array>
#include <cstddef>

#include "btl_verbs/library.hpp"

namespace farside::btl::verbs {

/// What a work request's `wr_id` points to.
class Work {
public:
    /// If `result` is an error, only its status and queue pair number mean anything.
    virtual void finished(const ibv_wc& result) noexcept = 0;

    [[nodiscard]] std::uint64_t id() const noexcept { return address_of(this); }

protected:
    ~Work() = default;
};

/// A completion queue. It can't be overrun: it has an entry for every buffer that may
/// be posted, and connections borrow one for each request, signalled or not, since a failing queue
/// pair reports them all.
class CompletionQueue {
public:
    /// `fixed_entries` are for the work that borrows none.
    CompletionQueue(ibv_context& adapter, const ibv_device_attr& limits, std::size_t fixed_entries,
                    std::size_t lendable);

    [[nodiscard]] ibv_cq* get() const noexcept { return queue_.get(); }
    [[nodiscard]] int descriptor() const noexcept { return channel_->fd; }

    [[nodiscard]] bool can_lend(std::size_t entries) const noexcept {
        return lent_ + entries <= lendable_;
    }
    void borrow() noexcept { ++lent_; }
    void give_back() noexcept { --lent_; }

    /// Finishes one batch of work, and returns its size.
    unsigned dispatch() noexcept;
    /// A mark that has_passed() once all the entries that are there now have been dispatched.
    [[nodiscard]] std::uint64_t mark() const noexcept { return position_ + entries_; }
    [[nodiscard]] bool has_passed(std::uint64_t mark) const noexcept { return position_ >= mark; }
    /// As dispatch(), for one queue pair's work; the rest is dropped. For shutting down.
    void dispatch_only(std::uint32_t queue_number) noexcept;
    /// Clears the descriptor, and asks for a signal at the next completion.
    [[nodiscard]] Sleep arm() noexcept;

private:
    bool fetch() noexcept;

    Handle<ibv_comp_channel> channel_;
    Handle<ibv_cq> queue_;
    std::size_t lendable_;
    std::size_t entries_;
    std::size_t lent_ = 0;
    std::uint64_t position_ = 0;  ///< counts entries, and a whole queueful when it is found empty
    std::size_t fetched_ = 0;     ///< entries of `batch_` that are not yet all dispatched
    std::array<ibv_wc, 32> batch_{};
};

}  // namespace farside::btl::verbs
