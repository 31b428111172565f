#include "btl_uct/context.hpp"

#include <sys/eventfd.h>

#include "btl_uct/log_filter.hpp"
#include "btl_uct/parameters.hpp"
#include "opal/topology.hpp"

namespace farside::btl::uct {
namespace {

constexpr unsigned completions_per_progress = 256;
constexpr unsigned refusals_per_check = 1024;

}  // namespace

Context::Context(Device& device, const ContextConfig& config)
    : device_(device),
      config_(config),
      oob_(device.out_of_band_host(), device.resource().transport->needs_handshake()),
      domain_(device.resource()),
      send_fragments_({.payload_size = sizeof(Envelope) + device.capabilities.max_message,
                       .chunk_items = 16,
                       .max_items = parameters::max_fragments.get(),
                       .source = &domain_,
                       .owner = &finished_}),
      rdma_operations_({.owner = &finished_}),
      interface_(domain_, *device.resource().transport, device.resource().device, this),
      wait_descriptor_(interface_.descriptor()) {
    Address own{identity(), interface_.address(), {}};
    if (device.resource().transport->needs_handshake()) {
        handshake_.emplace(domain_, device.resource().device, interface_, endpoints_, address_,
                           secret_, oob_);
        own.auxiliary = handshake_->address();
        wait_descriptor_ = handshake_->wait_descriptor();
    } else if (family() == Family::cross_memory) {
        // Nothing ever comes to it from outside, so it need not keep a sleeper awake.
        never_signalled_ = Descriptor(eventfd(0, EFD_CLOEXEC));
        wait_descriptor_ = never_signalled_.get();
    }
    address_ = own.pack();
}

Context::~Context() {
    // UCX warns of each operation that is dropped.
    const LogFilter filter;
    endpoints_.close();
}

Address::Identity Context::identity() const {
    return {secret_, node_id(),
            static_cast<std::uint32_t>(device_->resource().transport - transports.data()),
            static_cast<std::uint32_t>(device_->capabilities.max_message), oob_.address()};
}

bool Context::reaches(ByteView address) const {
    const std::optional<Address> peer = Address::parse(address);
    const Address::Identity own = identity();
    return peer && peer->identity.transport == own.transport &&
           peer->identity.max_message == own.max_message &&
           (peer->identity.node == own.node || !device_->capabilities.node_local) &&
           interface_.reaches(peer->main);
}

void Context::establish(Endpoint& peer) noexcept {
    if (peer.handle || peer.failure) return;
    if (!reaches(peer.packed_address)) return endpoints_.fail(peer, UCS_ERR_UNREACHABLE);
    if (handshake_) return handshake_->start(peer);

    const ucs_status_t code = interface_.create_endpoint(&peer.address.main, peer.handle);
    if (code != UCS_OK) endpoints_.fail(peer, code);
    peer.ready = !peer.failure;
}

Posted Context::refusal(Endpoint& peer, ucs_status_t code) noexcept {
    refused_ = true;
    if (code != UCS_ERR_NO_RESOURCE) {
        endpoints_.fail(peer, code);
    } else if (family() == Family::shared_memory && peer.ready &&
               ++peer.refusals % refusals_per_check == 0 &&
               interface_.offers(UCT_IFACE_FLAG_EP_CHECK)) {
        // A full queue is the only sign that its owner has died.
        uct_ep_check(peer.handle.get(), 0, nullptr);
    }
    return peer.failure ? refuse(peer.failure) : Posted::try_again;
}

unsigned Context::progress() noexcept {
    ReceiveQueue& receives = interface_.receives();
    // What prepare_to_sleep() found comes first, so that the queue holds one poll's worth.
    if (receives.empty()) interface_.poll();
    if (batching_ || deferred_count_ > 0) end_batch();
    oob_.count_poll();

    unsigned events = handshake_ ? handshake_->progress() : 0;
    if (!receives.empty()) {
        events += receives.deliver(secret_, *config_.receiver);
        if (receives.take_overflow()) endpoints_.fail_all(UCS_ERR_NO_MEMORY);
    }
    if (!finished_.empty()) events += complete_finished();
    if (endpoints_.have_failures()) events += endpoints_.report_failures(*config_.receiver);
    return events;
}

unsigned Context::complete_finished() noexcept {
    unsigned count = 0;
    for (; count < completions_per_progress; ++count) {
        CompletionState* state = finished_.pop();
        if (!state) break;
        if (!state->is_confirming_read) {
            finish(*state, CompletionState::own_posts);
            continue;
        }
        --state->peer->confirming_reads;
        const ucs_status_t outcome = state->status;
        for (auto* next = &static_cast<RdmaOperation&>(state->item); next;) {
            CompletionState& put = std::exchange(next, next->next_confirmed)->state;
            uct_completion_update_status(&put, outcome);
            finish(put, CompletionState::confirmation);
        }
    }
    return count;
}

void Context::finish(CompletionState& state, CompletionState::Stage stage) noexcept {
    Endpoint& peer = *state.peer;
    Completion* done = state.done;
    const Failure failure = failure_of(state.status);
    if (failure) endpoints_.fail(peer, state.status);
    state.awaited &= ~stage;
    if (state.awaited != 0) {
        if (stage == CompletionState::own_posts) done->complete_locally();
        return;
    }
    state.pool->put(state.item);
    --peer.in_flight;
    --in_flight_;
    Endpoints::retire(peer);
    if (done) done->complete(failure);
}

bool Context::busy() const noexcept {
    if (in_flight_ > 0 || (handshake_ && handshake_->busy())) return true;
    if (unflushed_) unflushed_ = uct_iface_flush(interface_.get(), 0, nullptr) != UCS_OK;
    return unflushed_;
}

Sleep Context::prepare_to_sleep() noexcept {
    end_batch();
    oob_.answer_probes();
    if (!interface_.receives().empty() || !finished_.empty() || endpoints_.have_failures()) {
        return Sleep::not_now;
    }
    const Sleep sleep = arm();
    if (sleep == Sleep::not_now) return sleep;
    if (handshake_) return handshake_->prepare_to_sleep();
    // DC asks again for a lost grant of credits only when we post again.
    const bool may_lack_credits =
        std::exchange(refused_, false) && device_->resource().transport->is_dc();
    return wait_descriptor_ < 0 || may_lack_credits ? Sleep::briefly : sleep;
}

Sleep Context::arm() noexcept {
    if (family() == Family::shared_memory) {
        if (!interface_.arm(UCT_EVENT_RECV)) return Sleep::not_now;
        // Nobody signals that a full queue has room again.
        return interface_.arm(UCT_EVENT_SEND_COMP) ? Sleep::until_woken : Sleep::briefly;
    }
    if (!interface_.arm(UCT_EVENT_RECV | UCT_EVENT_SEND_COMP)) return Sleep::not_now;
    // A completion queue signals only what comes after it was armed.
    if (family() == Family::infiniband && interface_.poll() > 0) return Sleep::not_now;
    return Sleep::until_woken;
}

}  // namespace farside::btl::uct
