#pragma once

#include "mca/accelerator/drivers.hpp"
#include "osc_rdma/operation.hpp"
#include "osc_rdma/peer/dispatcher.hpp"
#include "osc_rdma/sync/epochs.hpp"
#include "osc_rdma/window/attachments.hpp"
#include "osc_rdma/window/inspector.hpp"
#include "osc_rdma/window/notifications.hpp"

namespace farside::osc {

/// A window as its host sees it: it takes the engine's lock, and hands each call to a part.
class RdmaWindow final : public Window {
    OBJ_CLASS(RdmaWindow, Window);

public:
    RdmaWindow(Engine& engine, const WindowConfig& config, int rank, int size);

    // For WindowBuilder.
    PeerTable& peers() noexcept { return peers_; }
    OwnMemory& memory() noexcept { return memory_; }
    Dispatcher& dispatcher() noexcept { return dispatcher_; }
    /// For a shared window whose ranks' memory is one block, whose addresses the program may see.
    void set_contiguous() noexcept { is_contiguous_ = true; }

    DirectPath& direct_path() noexcept override { return direct_; }
    Inspector& inspector() noexcept override { return inspector_; }

    void put(const Buffer& origin, const Target& target, Extras* extras) override;
    void get(const Buffer& result, const Target& target, Extras* extras) override;
    void accumulate(const Buffer& origin, const Target& target, Op op, Extras* extras) override;
    void get_accumulate(const Buffer& origin, const Buffer& result, const Target& target, Op op,
                        Extras* extras) override;
    void fetch_and_op(const void* origin, void* result, const Target& target, Op op) override;
    void compare_and_swap(const void* origin, const void* expected, void* result,
                          const Target& target) override;

    void fence(Assertions assertions) override {
        dispatcher_.locked(Call::fence, [&] { epochs_.fence(assertions); });
    }
    void post(std::span<const int> ranks, Assertions assertions) override {
        dispatcher_.locked(Call::post, [&] { epochs_.post(ranks, assertions); });
    }
    void start(std::span<const int> ranks, Assertions assertions) override {
        dispatcher_.locked(Call::start, [&] { epochs_.start(ranks, assertions); });
    }
    void complete() override {
        dispatcher_.locked(Call::complete, [&] { epochs_.complete(); });
    }
    void wait() override {
        dispatcher_.locked(Call::wait, [&] { epochs_.wait(); });
    }
    bool test() override;

    void lock(LockKind kind, int rank, Assertions assertions) override;
    void unlock(int rank) override;
    void lock_all(Assertions assertions) override;
    void unlock_all() override;
    void flush(int rank) override { flush(Call::flush, rank, Completeness::remote); }
    void flush_all() override { flush(Call::flush_all, {}, Completeness::remote); }
    void flush_local(int rank) override { flush(Call::flush_local, rank, Completeness::local); }
    void flush_local_all() override { flush(Call::flush_local_all, {}, Completeness::local); }
    void sync() override;
    void await_results(int rank) override;

    void attach(void* base, std::size_t size) override;
    void detach(const void* base) override;
    [[nodiscard]] Segment local_segment() const override;
    Segment shared_query(std::optional<int> rank) override;

    void set_notify_count(int count) override { notifications_.set_count(count, epochs_); }
    int notify_count(int rank) override { return notifications_.count_at(rank); }
    std::uint64_t notify_value(int index) override;
    std::uint64_t reset_notify_value(int index) override;
    void wait_notify(int index, std::uint64_t threshold) override;

    bool has_open_epoch() override {
        return dispatcher_.locked(Call::free, [&] { return epochs_.is_open(); });
    }
    void close() override;

private:
    [[nodiscard]] bool is_plain(const Buffer& buffer, const Target& target,
                                const Extras* extras) const noexcept;
    void put_in_full(const Buffer& origin, const Target& target, Extras* extras);
    void get_in_full(const Buffer& result, const Target& target, Extras* extras);
    void accumulate_in_full(const Buffer& origin, const Target& target, Op op, Extras* extras);
    bool try_append(Kind kind, Op op, const Target& target, const void* data, void* result,
                    Extras* extras);
    bool try_short_rdma(Kind kind, PeerTraffic& traffic, const Run& run, void* local,
                        Extras* extras);
    template <class Issue>
    auto with_request(PeerTraffic& traffic, Extras* extras, Issue&& issue);
    void open_if_plain(Kind kind, const Target& target, const Extras* extras);
    void fetch_and_accumulate(Kind kind, const Buffer& origin, const Buffer& result,
                              const Target& target, Op op, Extras* extras);
    void get_accumulate_as(Kind kind, const Buffer& origin, const Buffer& result,
                           const Target& target, Op op);
    void fetch_in_full(Kind kind, const Buffer& origin, const Buffer& result, const Target& target,
                       Op op, Extras* extras, const Placement& placement);
    void perform(Kind kind, const Operation& operation, Extras* extras);
    std::optional<Path> perform_in_epoch(const Operation& operation, Extras* extras,
                                         std::byte*& memory);
    std::optional<Path> perform_indirectly(const Operation& operation, Extras* extras,
                                           std::byte*& memory);
    bool find_attached(const Operation& operation, std::byte*& memory);
    void flush(Call call, std::optional<int> rank, Completeness level);

    // device/operations.cpp. Each `try_` does nothing if the buffers are the host's.
    /// An operation that lacks one of the buffers gives null for it.
    bool try_with_driver(Kind kind, const Buffer* origin, const Buffer* result,
                         const Target& target, Op op, Extras* extras);
    void fetch_and_op_with_driver(const void* origin, void* result, const Target& one, Op op);
    /// Fills `operands` in any case.
    bool try_swap_with_driver(const void* origin, const void* expected, void* result,
                              const Target& one, std::byte* operands);
    void perform_placed(Kind kind, const Operation& operation, Extras* extras);
    void perform_here_staged(const Operation& operation, std::byte* memory);

    /// While an operation waited to go by another way, a second thread may have found none
    /// unfinished.
    [[gnu::always_inline]] static void note_indirect(WindowPeer& peer) noexcept {
        if (peer.reach.load(std::memory_order_relaxed) == Reach::attached) [[unlikely]]
            peer.set_reach(Reach::indirect);
    }

    /// Ends each call that programs spin on.
    void give_way_sometimes(Call call, int rank = no_rank) {
        if (!direct_.progress_is_due()) return;
        inspector_.on_poll(call, rank);
        direct_.progress_made(engine_.give_way());
    }
    /// A program may poll by requests, and waiting for one needn't move the MPI's own traffic.
    void after_fetch(Kind kind, int rank, const Extras* extras) {
        if (extras) give_way_sometimes(call_of(kind, extras), rank);
    }

    Engine& engine_;
    void* handle_;
    bool is_contiguous_ = false;
    PeerTable peers_;
    OwnMemory memory_;
    Attachments attachments_{memory_};
    DirectPath direct_;
    std::optional<accelerator::WatchRegistration> watch_registration_;
    Dispatcher dispatcher_{engine_, peers_, memory_};
    Epochs epochs_{peers_, dispatcher_, direct_};
    Notifications notifications_{peers_, memory_, dispatcher_};
    WindowInspector inspector_;
};

}  // namespace farside::osc
