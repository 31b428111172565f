#pragma once

#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

/// Shows a window to those who explain it. It is made and destroyed without the engine's lock.
class WindowInspector final : public Inspector,
                              public WindowState,
                              private DeferredWork,
                              NonMovable {
public:
    WindowInspector(const WindowConfig& config, Dispatcher& dispatcher, Epochs& epochs);
    ~WindowInspector();

    /// Now and then while the program repeats a call that returns at once. Needs no lock.
    void on_poll(Call call, int rank) noexcept;

    // These two need the engine's lock.
    /// Made at the first call. The engine must have a stall component.
    StallMonitor& monitor();
    void on_note(int rank, wire::Topic topic, Bytes bytes);

    [[nodiscard]] std::string name() const override { return engine_.host().window_name(handle_); }
    [[nodiscard]] WindowLabel label_for(std::string_view name) const override;
    [[nodiscard]] int rank() const noexcept override { return peers_.self(); }
    [[nodiscard]] int size() const noexcept override { return peers_.size(); }
    [[nodiscard]] Member member(int rank) const noexcept override;
    [[nodiscard]] bool is_first_to_warn(std::uint64_t hash) const noexcept override;
    [[nodiscard]] DirectPath& closed_path() const noexcept override {
        return engine_.closed_path();
    }
    void observe(WaitObserver& observer) noexcept override { dispatcher_.observer = &observer; }
    void send_note(int rank, ByteView bytes) override;
    void await_notes() override;
    std::vector<Note> take_notes() override;

private:
    [[nodiscard]] const Inspector& inspector() const noexcept override { return *this; }
    [[nodiscard]] std::uint64_t identity() const noexcept override {
        return peers_.group().identity(0).name + dispatcher_.name();
    }
    [[nodiscard]] std::optional<ByteView> memory() const noexcept override;
    [[nodiscard]] Statistics statistics() const noexcept override {
        return engine_.counters().read();
    }
    [[nodiscard]] EpochState epochs() const override { return epochs_.state(); }
    [[nodiscard]] Contact contact(int rank) const override;
    [[nodiscard]] bool on_application_thread() const noexcept override {
        return engine_.on_application_thread();
    }
    [[nodiscard]] bool has_threads() const noexcept override {
        return engine_.config().thread_multiple;
    }
    void send(int rank, ByteView bytes) override {
        dispatcher_.with(rank).notes.send(wire::Topic::stall, bytes);
    }
    void ping(int rank) override { dispatcher_.with(rank).ping(); }
    void resume_later() override { engine_.schedule(*this); }
    bool visit_windows(std::size_t& engines_visited, const Visitor& visit) override;
    bool try_visit(const std::function<void(StallMonitor& monitor)>& visit) override;
    bool run_deferred() noexcept override;

    Engine& engine_;
    const PeerTable& peers_;
    Dispatcher& dispatcher_;
    Epochs& epochs_;
    void* const handle_;
    const CallSite made_at_;
    const bool takes_notes_;
    // Threads may lose each other's updates of these two.
    std::atomic<std::uint64_t> polls_{0};
    std::atomic<std::chrono::nanoseconds> next_sample_{};
    Ref<StallMonitor> monitor_;
    std::vector<int> noted_;  ///< ranks that have been sent notes since await_notes()
    std::vector<Note> notes_;
};

}  // namespace farside::osc
