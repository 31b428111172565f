#pragma once

#include <map>

#include "mca/btl.hpp"
#include "osc_rdma/peer/peer_table.hpp"

namespace farside::osc {

/// The one owner of what has gone wrong in a window: the failure that has ended its useful life, if
/// any, and the errors of operations that a synchronisation has yet to raise.
class WindowErrors {
public:
    explicit WindowErrors(const PeerTable& peers) noexcept : peers_(peers) {}

    [[nodiscard]] bool failed() const noexcept { return failure_ != Status::ok; }
    [[nodiscard]] Status failure() const noexcept { return failure_; }
    [[nodiscard]] const std::string& failure_text() const noexcept { return text_; }
    /// Throws if the window has failed.
    void check() const {
        if (failed()) [[unlikely]]
            fail(failure_, std::string_view(text_));
    }
    /// Takes the exception that is being handled for the failure.
    void note_failure() noexcept try { throw; } catch (const std::exception& error) {
        const auto* ours = dynamic_cast<const Error*>(&error);
        failure_ = ours ? ours->status() : Status::no_memory;
        try {
            text_ = concat("this window can't be used any more: ", error.what());
        } catch (const std::bad_alloc&) {
            text_.clear();  // the status has to do
        }
    }

    /// Keeps a rank's first error: a transport's, or with no text the target's refusal.
    void defer(int rank, const btl::Failure& error) noexcept try {
        deferred_.try_emplace(rank, error);
    } catch (const std::bad_alloc&) {
        failure_ = Status::no_memory;
    }
    /// The target's words for the refusal that follows.
    void note_reason(int rank, std::string_view reason) {
        if (!has_deferred(rank)) reasons_[rank] = reason;
    }
    [[nodiscard]] bool has_deferred(int rank) const noexcept { return deferred_.contains(rank); }
    void raise_deferred(int rank) {
        if (!deferred_.empty() && has_deferred(rank)) [[unlikely]]
            raise(rank);
    }
    void raise_deferred() {
        if (!deferred_.empty()) [[unlikely]]
            raise(deferred_.begin()->first);
    }

private:
    [[noreturn, gnu::noinline, gnu::cold]] void raise(int rank) {
        const btl::Failure error = deferred_.extract(rank).mapped();
        if (error.text) {
            fail(error.status, "a transfer to or from ", peers_.group().identity(rank).describe(),
                 " failed: ", error.text);
        }
        std::string reason = std::exchange(reasons_[rank], {});
        if (error.status != Status::out_of_range) reason = describe(error.status);
        fail(error.status, "rank ", rank, " refused an earlier operation: ",
             reason.empty() ? "it reaches memory that isn't attached to the window" : reason, ".");
    }

    const PeerTable& peers_;
    Status failure_ = Status::ok;
    std::string text_;
    std::map<int, btl::Failure> deferred_;
    std::map<int, std::string> reasons_;
};

}  // namespace farside::osc
