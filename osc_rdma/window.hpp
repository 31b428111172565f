#pragma once

#include "osc_rdma/epochs.hpp"
#include "osc_rdma/notifications.hpp"
#include "osc_rdma/operation.hpp"
#include "osc_rdma/window_state.hpp"

namespace farside::osc {

/// A window as its host sees it.
/// An operation takes the first way that suits it: the FastPath; straight into an open batch of
/// messages; or the general path, which alone raises errors.
class RdmaWindow final : public Window {
    OBJ_CLASS(RdmaWindow, Window);

public:
    RdmaWindow(Engine& engine, const WindowConfig& config, int rank, int size);

    /// For WindowBuilder.
    WindowState& state() noexcept { return state_; }

    FastPath& fast_path() noexcept override { return state_.fast_path; }

    void put(const Buffer& origin, const Target& target, Extras* extras) override;
    void get(const Buffer& result, const Target& target, Extras* extras) override;
    void accumulate(const Buffer& origin, const Target& target, Op op, Extras* extras) override;
    void get_accumulate(const Buffer& origin, const Buffer& result, const Target& target, Op op,
                        Extras* extras) override;
    void fetch_and_op(const void* origin, void* result, const Target& target, Op op) override;
    void compare_and_swap(const void* origin, const void* expected, void* result,
                          const Target& target) override;

    void fence(Assertions assertions) override;
    void post(std::span<const int> ranks, Assertions assertions) override;
    void start(std::span<const int> ranks, Assertions assertions) override;
    void complete() override;
    void wait() override;
    bool test() override;

    void lock(LockKind kind, int rank, Assertions assertions) override;
    void unlock(int rank) override;
    void lock_all(Assertions assertions) override;
    void unlock_all() override;
    void flush(int rank) override;
    void flush_all() override;
    void flush_local(int rank) override;
    void flush_local_all() override;
    void sync() override;
    void await_results(int rank) override;

    void attach(void* base, std::size_t size) override;
    void detach(const void* base) override;
    [[nodiscard]] Segment local_segment() const override;
    Segment shared_query(std::optional<int> rank) override;

    void set_notify_count(int count) override;
    int notify_count(int rank) override;
    std::uint64_t notify_value(int index) override;
    std::uint64_t reset_notify_value(int index) override;
    void wait_notify(int index, std::uint64_t threshold) override;

    void close() override;

private:
    bool try_batch(Kind kind, wire::Action action, Op op, const Target& target, const void* data,
                   void* result, Extras* extras);
    template <class Issue>
    auto with_request(Conversation& conversation, Extras* extras, Issue&& issue);

    void open_if_mapped(const Target& target);
    void fetch_and_accumulate(Kind kind, const Buffer& origin, const Buffer& result,
                              const Target& target, Op op, Extras* extras);

    // The general path.
    void perform(Kind kind, const Operation& operation, Extras* extras);
    std::optional<Path> perform_with_lock(const Operation& operation, Extras* extras);
    Path perform_remotely(const Operation& operation, Extras* extras);
    void flush_generally(std::optional<int> rank, Completeness level);

    /// Ends each call that programs spin on. Must be called without the engine's lock.
    void give_way_sometimes() {
        if (fast_path().may_skip_progress()) return;
        fast_path().progress_made();
        engine_.give_way();
    }

    Engine& engine_;
    WindowState state_;
    Epochs epochs_{state_};
    Notifications notifications_{state_};
};

}  // namespace farside::osc
