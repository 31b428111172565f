#pragma once

#include <optional>

#include "btl_uct/device.hpp"
#include "btl_uct/handshake.hpp"
#include "btl_uct/operation.hpp"

namespace farside::btl::uct {

class Context final : public btl::Context, Interface::EventHandler {
    OBJ_CLASS(Context, btl::Context);

public:
    Context(Device& device, const ContextConfig& config);
    ~Context() override;

    // context.cpp
    [[nodiscard]] Bytes address() const override { return address_; }
    [[nodiscard]] bool reaches(ByteView address) const override;
    btl::Endpoint& connect(ByteView address) override { return endpoints_.request(address); }
    unsigned progress() noexcept override;
    [[nodiscard]] bool busy() const noexcept override;
    [[nodiscard]] Sleep prepare_to_sleep() noexcept override;
    [[nodiscard]] int wait_descriptor() const noexcept override { return wait_descriptor_; }
    void ring(btl::Endpoint& peer) noexcept override {
        oob_.ring(static_cast<Endpoint&>(peer).address.identity.oob);
    }
    [[nodiscard]] int bell_descriptor() const noexcept override { return oob_.bell_descriptor(); }

    // liveness.cpp
    [[nodiscard]] bool is_alive(btl::Endpoint& endpoint,
                                std::chrono::seconds silence) noexcept override;
    void recall(btl::Endpoint& endpoint) noexcept override;

    // send.cpp
    [[nodiscard]] Fragment* allocate(std::size_t size) override;
    void release(Fragment& fragment) noexcept override { send_fragments_.put(fragment); }
    Posted send(btl::Endpoint& endpoint, Fragment& fragment) noexcept override;

    // rdma.cpp
    Ref<btl::Region> register_memory(std::byte* start, std::size_t size, Access access) override;
    Ref<btl::Region> allocate_region(std::size_t size) override;
    Ref<btl::RemoteKey> import_key(btl::Endpoint& peer, ByteView key) override;
    Posted put(btl::Endpoint& peer, LocalSpan from, RemoteAddress to,
               Completion& done) noexcept override;
    Posted get(btl::Endpoint& peer, LocalSpan to, RemoteAddress from,
               Completion& done) noexcept override;
    Posted atomic(btl::Endpoint& endpoint, const Atomic& atomic, RemoteAddress word,
                  std::uint64_t& result, Completion& done) noexcept override;
    /// UCT rings a doorbell for each post, so a batch saves only confirming reads.
    void begin_batch() noexcept override { batching_ = true; }
    /// Also retries whatever else has been deferred.
    void end_batch() noexcept override;

private:
    /// What one peer may keep from the others by making no progress.
    static constexpr unsigned max_in_flight = 64;

    [[nodiscard]] Family family() const noexcept { return device_->resource().transport->family; }
    [[nodiscard]] Address::Identity identity() const;

    /// Whether a post to `peer` may go ahead. If not, its result is refusal().
    bool admits(Endpoint& peer) noexcept {
        if (!peer.ready) [[unlikely]]
            establish(peer);
        return peer.ready && peer.in_flight < max_in_flight;
    }
    void establish(Endpoint& peer) noexcept;
    /// The result of a post that UCT turned down with `code`.
    Posted refusal(Endpoint& peer, ucs_status_t code = UCS_ERR_NO_RESOURCE) noexcept;
    Posted count_in_flight(Endpoint& peer) noexcept {
        ++peer.in_flight;
        ++in_flight_;
        return Posted::in_flight;
    }
    unsigned complete_finished() noexcept;
    /// Strikes off `stage`, and completes the operation if no more is awaited.
    void finish(CompletionState& state, CompletionState::Stage stage) noexcept;
    [[nodiscard]] Sleep arm() noexcept;
    void on_endpoint_error(uct_ep_h endpoint, ucs_status_t code) noexcept override {
        endpoints_.fail(endpoint, code);
    }

    ucs_status_t post(Endpoint& peer, SendFragment& fragment) noexcept;

    Posted prepare(Endpoint& peer, RemoteAddress remote, std::size_t size, Completion& done,
                   RdmaOperation*& operation) noexcept;
    Posted transfer(Endpoint& peer, RdmaOperation::Step direction, LocalSpan local,
                    RemoteAddress remote, Completion& done) noexcept;
    ucs_status_t step(RdmaOperation& operation) noexcept;
    void order_next_read(Endpoint& peer) const noexcept {
        if (device_->resource().transport->fences_reads()) uct_ep_fence(peer.handle.get(), 0);
    }
    void advance(RdmaOperation& operation) noexcept;
    void await_confirmation(RdmaOperation& put) noexcept;
    void post_confirming_read(RdmaOperation& first_put) noexcept;
    void defer(CompletionState& state) noexcept {
        deferred_.push(state);
        ++deferred_count_;
    }

    Ref<Device> device_;
    ContextConfig config_;
    std::uint64_t secret_ = random_word();
    Bytes address_;
    oob::Sockets oob_;

    // UCT refers to all of these until its interface has closed.
    Domain domain_;
    Fifo<CompletionState> finished_;
    FreeList<SendFragment> send_fragments_;
    FreeList<RdmaOperation> rdma_operations_;
    Endpoints endpoints_;

    Interface interface_;
    std::optional<Handshake> handshake_;
    Descriptor never_signalled_;
    int wait_descriptor_ = -1;

    Fifo<CompletionState> deferred_;  ///< transfers and confirming reads with a post still to make
    unsigned deferred_count_ = 0;
    bool batching_ = false;
    bool refused_ = false;  ///< UCT has had no room for a post since prepare_to_sleep()
    unsigned in_flight_ = 0;
    mutable bool unflushed_ = false;  ///< UCT may hold messages that it has reported as sent
};

}  // namespace farside::btl::uct
