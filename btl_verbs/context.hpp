#pragma once

#include <unordered_map>

#include "btl_verbs/bell.hpp"
#include "btl_verbs/connection/endpoint.hpp"

namespace farside::btl::verbs {

/// Checks the caller's arguments, and hands posts and arrivals to their endpoints.
class Context final : public btl::Context, private FrameListener, private HandshakeListener {
    OBJ_CLASS(Context, btl::Context);

public:
    static Ref<Context> open(Device& device, const ContextConfig& config);
    /// For open(), which gives it its ContextConfig.
    explicit Context(Device& device);
    ~Context() override;

    [[nodiscard]] Bytes address() const override;
    [[nodiscard]] bool reaches(ByteView address) const override;
    btl::Endpoint& connect(ByteView address) override;

    [[nodiscard]] Fragment* allocate(std::size_t size) override;
    void release(Fragment& fragment) noexcept override;
    Posted send(btl::Endpoint& peer, Fragment& fragment) noexcept override;

    Ref<btl::Region> register_memory(std::byte* start, std::size_t size, Access access) override;
    Ref<btl::Region> register_relaxed(std::byte* start, std::size_t size) override;
    Ref<btl::RemoteKey> import_key(btl::Endpoint& peer, ByteView key) override;
    Posted put(btl::Endpoint& peer, LocalSpan from, RemoteAddress to,
               Completion& done) noexcept override;
    Posted get(btl::Endpoint& peer, LocalSpan to, RemoteAddress from,
               Completion& done) noexcept override;
    Posted atomic(btl::Endpoint& peer, const Atomic& operation, RemoteAddress word,
                  std::uint64_t& result, Completion& done) noexcept override;
    void begin_batch() noexcept override { shared_.batch.begin(); }
    void end_batch() noexcept override { shared_.batch.end(); }

    [[nodiscard]] bool is_alive(btl::Endpoint& peer,
                                std::chrono::seconds silence) noexcept override;
    void recall(btl::Endpoint& peer) noexcept override;

    unsigned progress() noexcept override;
    [[nodiscard]] bool busy() const noexcept override;
    [[nodiscard]] Sleep prepare_to_sleep() noexcept override;
    [[nodiscard]] int wait_descriptor() const noexcept override;
    void ring(btl::Endpoint& peer) noexcept override;
    [[nodiscard]] int bell_descriptor() const noexcept override;

private:
    void on_frame(std::uint32_t queue_number, std::size_t size_class,
                  ByteView frame) noexcept override;
    void on_receive_failed(std::uint32_t queue_number, const Failure& failure) noexcept override;
    void on_handshake(const Handshake& handshake) noexcept override;

    Endpoint& endpoint_for(const Address& peer);
    template <class Post>
    Posted post(btl::Endpoint& peer, Post on_connection) noexcept;
    [[nodiscard]] Failure fault_in(LocalSpan local, RemoteAddress remote,
                                   bool needs_region) const noexcept;
    [[nodiscard]] unsigned relaxation() const noexcept;
    unsigned do_deferred_work() noexcept;

    SharedState shared_;
    std::unique_ptr<Bell> bell_;                             ///< null if the adapter had no room
    std::unordered_map<std::uint64_t, Endpoint> endpoints_;  ///< by the peer's secret
    bool has_spare_ = false;
    bool closing_ = false;
};

}  // namespace farside::btl::verbs
