#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "btl_ofi/address.hpp"
#include "btl_ofi/device.hpp"
#include "btl_ofi/local_endpoint.hpp"
#include "btl_ofi/memory.hpp"
#include "btl_ofi/operation.hpp"
#include "btl_ofi/peer.hpp"
#include "btl_ofi/receive_queue.hpp"
#include "btl_ofi/wake_timer.hpp"

namespace farside::btl::ofi {

/// One reliable datagram endpoint. context.cpp sets it up, post.cpp starts operations,
/// progress.cpp ends them, and liveness.cpp judges peers that don't answer.
class Context final : public btl::Context {
    OBJ_CLASS(Context, btl::Context);

public:
    /// Needs a SetupScope.
    Context(Device& device, const ContextConfig& config);
    ~Context() override;

    [[nodiscard]] Bytes address() const override { return address_.encode(); }
    [[nodiscard]] bool reaches(ByteView address) const override;
    Endpoint& connect(ByteView address) override;

    [[nodiscard]] btl::Fragment* allocate(std::size_t size) override;
    void release(btl::Fragment& fragment) noexcept override;
    Posted send(Endpoint& endpoint, btl::Fragment& message) noexcept override;

    Ref<btl::Region> register_memory(std::byte* start, std::size_t size, Access access) override;
    Ref<btl::RemoteKey> import_key(Endpoint& peer, ByteView key) override;

    Posted put(Endpoint& peer, LocalSpan from, RemoteAddress to,
               Completion& done) noexcept override {
        return transfer(peer, Operation::Type::put, from, to, done);
    }
    Posted get(Endpoint& peer, LocalSpan to, RemoteAddress from,
               Completion& done) noexcept override {
        return transfer(peer, Operation::Type::get, to, from, done);
    }
    Posted atomic(Endpoint& peer, const Atomic& atomic, RemoteAddress word, std::uint64_t& result,
                  Completion& done) noexcept override;
    void begin_batch() noexcept override { batching_ = true; }
    void end_batch() noexcept override;

    [[nodiscard]] bool is_alive(Endpoint& endpoint, std::chrono::seconds silence) noexcept override;
    void recall(Endpoint& endpoint) noexcept override;

    unsigned progress() noexcept override;
    [[nodiscard]] bool busy() const noexcept override {
        return in_flight_ != 0 || !unreported_.empty();
    }
    [[nodiscard]] Sleep prepare_to_sleep() noexcept override;
    [[nodiscard]] int wait_descriptor() const noexcept override {
        return wake_timer_ ? wake_timer_->descriptor() : local_.wait_descriptor();
    }
    void ring(Endpoint& peer) noexcept override { oob_.ring(static_cast<Peer&>(peer).oob); }
    [[nodiscard]] int bell_descriptor() const noexcept override { return oob_.bell_descriptor(); }

private:
    // post.cpp
    /// Takes an Operation, lets `start` give it to the library, and counts it.
    template <class Start>
    Posted post(Peer& peer, Operation::Type type, Completion* completion, Start start) noexcept;
    /// The same for an access to `size` bytes at `remote`, whose local side `describe` fills in.
    template <class Describe>
    Posted post_remote(Endpoint& peer, Operation::Type type, RemoteAddress remote, std::size_t size,
                       Completion& done, Describe describe) noexcept;
    Posted transfer(Endpoint& peer, Operation::Type direction, LocalSpan local,
                    RemoteAddress remote, Completion& done) noexcept;
    /// Gives a put, get or atomic to the library, and returns its result.
    ssize_t submit(Operation& operation, std::uint64_t flags) noexcept;
    void hold(Operation& operation) noexcept;
    void submit_or_defer(Operation& operation, std::uint64_t flags) noexcept;
    /// For an operation that is `in_flight` to its caller, but that the library has refused.
    [[gnu::cold]] void defer(Operation& operation, ssize_t result) noexcept;
    void resume_deferred() noexcept;
    void await_confirmation(Operation& put) noexcept;
    void post_confirming_read(Operation& first_put) noexcept;
    [[gnu::cold]] Posted refused(Peer& peer, int code) noexcept;
    /// Does nothing if the last was tried less than its `interval` ago.
    void send_keepalive(Peer& peer, Clock::time_point now, Clock::duration interval) noexcept;

    // progress.cpp
    unsigned read_queue() noexcept;
    [[gnu::cold]] unsigned read_error() noexcept;
    void on_finished(const RequestContext& context, const Failure& failure) noexcept;
    void finish_confirmed(Operation& first_put, const Failure& failure) noexcept;
    /// Strikes off `steps`, and completes the operation if no more are awaited.
    void finish(Operation& operation, unsigned steps, const Failure& outcome) noexcept;
    void give_up_on(Peer& peer, const Failure& failure) noexcept;
    [[gnu::cold]] unsigned report_failures() noexcept;
    void finish_stranded(Peer& peer) noexcept;
    [[gnu::cold]] unsigned enforce_recall() noexcept;
    Sleep set_wake_timer(Sleep providers_answer) noexcept;

    // liveness.cpp
    /// After -FI_EAGAIN: the library's code for why trying again is useless, or 0.
    int why_refused_for_good(Peer& peer) noexcept;
    bool may_be_stopped(Peer& peer, Clock::time_point now) noexcept;
    /// Ends any probing of the peer.
    void heard_from(Peer& peer) noexcept;
    void heard_from_sender_of(ByteView message) noexcept;
    void watch_peers() noexcept;

    Ref<Device> device_;
    const Provider& provider_;
    Receiver& receiver_;
    std::uint64_t name_;
    Clock::duration reconnect_timeout_;

    LocalEndpoint local_;
    std::size_t inject_size_;
    std::optional<WakeTimer> wake_timer_;
    oob::Sockets oob_;
    Address address_;
    MemoryRegistry registry_;
    ReceiveQueue receives_;
    FreeList<Fragment> short_fragments_;
    FreeList<Fragment> long_fragments_;
    std::vector<Operation*> every_operation_;
    FreeList<Operation> operations_;
    std::unordered_map<std::string, Ref<Peer>> peers_;  ///< by address

    std::size_t in_flight_ = 0;  ///< operations whose end is awaited
    std::size_t atomics_in_flight_ = 0;
    bool library_refused_ = false;  ///< since prepare_to_sleep()
    Clock::time_point next_watch_;
    std::optional<Clock::time_point> recall_deadline_;
    bool closed_ = false;  ///< the endpoint is closed, and every peer has failed
    bool active_ = true;   ///< the queue has had an entry since prepare_to_sleep()
    Clock::time_point last_active_;

    bool batching_ = false;
    unsigned chained_ = 0;       ///< operations of this batch that have been submitted
    Operation* held_ = nullptr;  ///< the batch's latest, not yet submitted
    Fifo<Operation> deferred_;   ///< with a post still to make: its own, or its confirming read
    Fifo<Operation> abandoned_;  ///< the same, for a peer that has failed
    std::vector<Peer*> silent_peers_;  ///< those with a StopDetector
    Fifo<Peer> unreported_;            ///< failed, which the Receiver has yet to hear
};

}  // namespace farside::btl::ofi
