#pragma once

#include <unordered_map>

#include "btl_verbs/connection/connection.hpp"
#include "btl_verbs/connection/shared_state.hpp"

namespace farside::btl::verbs {

/// Checks the caller's arguments, and hands posts and arrivals to their connections.
class Context final : public btl::Context, private FrameListener, private HandshakeListener {
    OBJ_CLASS(Context, btl::Context);

public:
    Context(Device& device, const ContextConfig& config);
    ~Context() override;

    [[nodiscard]] Bytes address() const override;
    [[nodiscard]] bool reaches(ByteView address) const override;
    Endpoint& connect(ByteView address) override;

    [[nodiscard]] Fragment* allocate(std::size_t size) override;
    void release(Fragment& fragment) noexcept override;
    Posted send(Endpoint& peer, Fragment& fragment) noexcept override;

    Ref<btl::Region> register_memory(std::byte* start, std::size_t size, Access access) override;
    Ref<btl::RemoteKey> import_key(Endpoint& peer, ByteView key) override;
    Posted put(Endpoint& peer, LocalSpan from, RemoteAddress to,
               Completion& done) noexcept override;
    Posted get(Endpoint& peer, LocalSpan to, RemoteAddress from,
               Completion& done) noexcept override;
    Posted atomic(Endpoint& peer, const Atomic& operation, RemoteAddress word,
                  std::uint64_t& result, Completion& done) noexcept override;

    unsigned progress() noexcept override;
    [[nodiscard]] bool busy() const noexcept override;
    [[nodiscard]] Sleep prepare_to_sleep() noexcept override;
    [[nodiscard]] int wait_descriptor() const noexcept override;

private:
    void on_frame(std::uint32_t queue_number, std::size_t size_class,
                  ByteView frame) noexcept override;
    void on_receive_failed(std::uint32_t queue_number, const Failure& failure) noexcept override;
    void on_handshake(const Handshake& handshake) noexcept override;

    Connection& connection_to(const Address& peer);
    Posted outcome(const Connection& connection, Posted posted) noexcept;
    [[nodiscard]] Failure fault_in(LocalSpan local, RemoteAddress remote) const noexcept;
    unsigned do_deferred_work() noexcept;

    SharedState shared_;
    std::unordered_map<std::uint64_t, Connection> connections_;  ///< by the peer's secret
    unsigned polls_ = 0;
    bool closing_ = false;
};

}  // namespace farside::btl::verbs
