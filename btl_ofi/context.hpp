#pragma once

#include <cstdint>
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

namespace farside::btl::ofi {

/// One reliable datagram endpoint. context.cpp sets it up, post.cpp starts operations, and
/// progress.cpp ends them.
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
               Completion& done) noexcept override;
    Posted get(Endpoint& peer, LocalSpan to, RemoteAddress from,
               Completion& done) noexcept override;
    Posted atomic(Endpoint& peer, const Atomic& atomic, RemoteAddress word, std::uint64_t& result,
                  Completion& done) noexcept override;

    void recall(Endpoint& endpoint) noexcept override;

    unsigned progress() noexcept override;
    [[nodiscard]] bool busy() const noexcept override {
        return in_flight_ != 0 || !unreported_.empty();
    }
    [[nodiscard]] Sleep prepare_to_sleep() noexcept override;
    [[nodiscard]] int wait_descriptor() const noexcept override { return local_.wait_descriptor(); }

private:
    /// Takes an Operation, lets `start` give it to the library, and keeps the books.
    template <class Start>
    Posted post(Peer& peer, Completion* completion, Start start) noexcept;
    /// The same for an access to `size` bytes at `remote`, which it checks.
    template <class Start>
    Posted post_remote(Endpoint& peer, RemoteAddress remote, std::size_t size, Completion& done,
                       Start start) noexcept;
    [[gnu::cold]] Posted refused(Peer& peer, int code) noexcept;
    /// Posts the read that follows a put, or leaves it to a later progress().
    void confirm(Operation& put) noexcept;

    unsigned read_queue() noexcept;
    [[gnu::cold]] unsigned read_error() noexcept;
    void finish_step(Operation& operation) noexcept;
    unsigned retry_confirmations() noexcept;
    void watch_peers() noexcept;
    void give_up_on(Peer& peer, const Failure& failure) noexcept;
    [[gnu::cold]] unsigned report_failures() noexcept;
    [[gnu::cold]] unsigned enforce_recall() noexcept;

    Ref<Device> device_;
    const Provider& provider_;
    Receiver& receiver_;
    std::uint64_t name_;
    Clock::duration reconnect_timeout_;

    LocalEndpoint local_;
    std::size_t inject_size_;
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
    bool stopped_ = false;  ///< the endpoint is closed, and every peer has failed
    Fifo<Operation> unconfirmed_;
    Fifo<Peer> unreported_;  ///< failed, which the Receiver has yet to hear
};

}  // namespace farside::btl::ofi
