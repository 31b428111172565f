#pragma once

#include "insight/check/checker.hpp"
#include "insight/recorder.hpp"
#include "insight/shared_state.hpp"

namespace farside::insight {

/// Passes each call on to the engine's window, and tells the recorder and the checker of it.
class WatchedWindow final : public osc::Window {
    OBJ_CLASS(WatchedWindow, osc::Window);

public:
    using Assertions = osc::Assertions;
    using Buffer = osc::Buffer;
    using Call = osc::Call;
    using Extras = osc::Extras;
    using Target = osc::Target;

    WatchedWindow(SharedState& shared, Ref<osc::Window> inner, osc::Flavor flavor);
    ~WatchedWindow() override;

    /// For one that the program hasn't freed by MPI_Finalize. Needs the shared's mutex.
    void settle();
    Recorder& recorder() noexcept { return recorder_; }

    osc::DirectPath& direct_path() noexcept override { return inspector().closed_path(); }
    osc::Inspector& inspector() noexcept override { return inner_->inspector(); }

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

    void lock(osc::LockKind kind, int rank, Assertions assertions) override;
    void lock_all(Assertions assertions) override;
    void unlock(int rank) override { completing(Call::unlock, &Window::unlock, rank); }
    void unlock_all() override { completing(Call::unlock_all, &Window::unlock_all); }
    void flush(int rank) override { completing(Call::flush, &Window::flush, rank); }
    void flush_all() override { completing(Call::flush_all, &Window::flush_all); }
    void flush_local(int rank) override {
        completing(Call::flush_local, &Window::flush_local, rank);
    }
    void flush_local_all() override { completing(Call::flush_local_all, &Window::flush_local_all); }
    void await_results(int rank) override;

    void sync() override { inner_->sync(); }
    void attach(void* base, std::size_t size) override { inner_->attach(base, size); }
    void detach(const void* base) override { inner_->detach(base); }
    [[nodiscard]] osc::Segment local_segment() const override { return inner_->local_segment(); }
    osc::Segment shared_query(std::optional<int> rank) override {
        return inner_->shared_query(rank);
    }

    void set_notify_count(int count) override;
    int notify_count(int rank) override { return inner_->notify_count(rank); }
    std::uint64_t notify_value(int index) override { return inner_->notify_value(index); }
    std::uint64_t reset_notify_value(int index) override {
        return inner_->reset_notify_value(index);
    }
    void wait_notify(int index, std::uint64_t threshold) override;

    bool has_open_epoch() override { return inner_->has_open_epoch(); }
    void close() override;

private:
    void operate(osc::Kind kind, const Arguments& arguments, Extras* extras, auto issue);
    /// Records `body()` as the call, and returns its statement.
    Statement visit(Call call, auto body);
    void completing(Call call, void (Window::*end)());
    void completing(Call call, void (Window::*end)(int), int rank);

    SharedState& shared_;
    Ref<osc::Window> inner_;
    Recorder recorder_;
    std::optional<Checker> checker_;
};

}  // namespace farside::insight
