#pragma once

#include <map>
#include <vector>

#include "btl_sm/doorbell.hpp"
#include "btl_sm/endpoint.hpp"
#include "btl_sm/fragment.hpp"
#include "btl_sm/inbox.hpp"
#include "btl_sm/ring_reader.hpp"
#include "mca/btl.hpp"

namespace farside::btl::sm {

struct Limits {
    std::size_t max_fragments;
    std::size_t assist_threshold;
};

class Context final : public btl::Context {
    OBJ_CLASS(Context, btl::Context);

public:
    Context(Device& device, const Limits& limits, const ContextConfig& config);
    ~Context() override;

    // context.cpp
    [[nodiscard]] Bytes address() const override;
    [[nodiscard]] bool reaches(ByteView address) const override;
    btl::Endpoint& connect(ByteView address) override;

    // send.cpp
    [[nodiscard]] btl::Fragment* allocate(std::size_t size) override;
    void release(btl::Fragment& fragment) noexcept override;
    Posted send(btl::Endpoint& endpoint, btl::Fragment& fragment) noexcept override;

    // transfer.cpp
    Ref<Region> register_memory(std::byte* start, std::size_t size, Access access) override;
    Ref<RemoteKey> import_key(btl::Endpoint& endpoint, ByteView key) override;
    Posted put(btl::Endpoint& peer, LocalSpan from, RemoteAddress to,
               Completion& done) noexcept override;
    Posted get(btl::Endpoint& peer, LocalSpan to, RemoteAddress from,
               Completion& done) noexcept override;

    // progress.cpp
    unsigned progress() noexcept override;
    [[nodiscard]] bool busy() const noexcept override;
    [[nodiscard]] Sleep prepare_to_sleep() noexcept override;
    [[nodiscard]] int wait_descriptor() const noexcept override { return doorbell_.descriptor(); }

private:
    static constexpr Failure peer_gone{Status::peer_failed, 0, "the peer has closed or ended"};

    // context.cpp
    void adopt_rings() noexcept;
    void leave_remains();

    // send.cpp
    bool check_peer(Endpoint& peer) noexcept;
    Posted open_ring(Endpoint& peer) noexcept;
    Posted lend(Endpoint& peer, Fragment& fragment) noexcept;
    Posted stall(Endpoint& peer) noexcept;
    void await_consumption(Endpoint& peer, const SharedAddress& named) noexcept;
    void collect_loans(Endpoint& peer) noexcept;
    void end_loan(Fragment& fragment, const Failure& outcome) noexcept;
    void give_up_on(Endpoint& peer, const Failure& failure) noexcept;

    // transfer.cpp
    Posted transfer(Endpoint& peer, Direction direction, LocalSpan local, RemoteAddress remote,
                    Completion& done) noexcept;
    bool can_invite(Endpoint& peer, const Copy& transfer) noexcept;
    Posted copy_jointly(Endpoint& peer, const Copy& transfer, RemoteAddress remote,
                        Completion& done) noexcept;
    static Failure conclude(Endpoint& peer, const Endpoint::Unsettled& copy) noexcept;

    // progress.cpp
    void watch(Endpoint& peer) noexcept;
    void expect_news() noexcept;
    [[nodiscard]] bool has_news() const noexcept;
    [[nodiscard]] bool has_news(const Endpoint& peer) const noexcept;
    unsigned attend() noexcept;
    unsigned attend(Endpoint& peer) noexcept;
    void look_for_dead_peers() noexcept;
    [[nodiscard]] bool has_free_fragment() const noexcept {
        return pool_.in_use() < pool_.capacity();
    }

    Ref<Device> device_;
    Limits limits_;
    std::uint64_t name_;
    Doorbell doorbell_;
    Address address_;
    Reception reception_;
    FragmentMemory fragment_memory_;
    FreeList<Fragment> pool_;
    Inbox* inbox_ = nullptr;

    std::vector<RingReader> readers_;
    std::map<Bytes, Ref<Endpoint>> endpoints_;
    /// Peers that hold fragments or are waited for. It always has room for all endpoints.
    std::vector<Endpoint*> watched_;
    Fifo<Fragment> completed_;  ///< loans that have ended, and whose senders want to be told
    bool attentive_ = false;    ///< progress() has more to look at than incoming rings
    bool starved_ = false;      ///< allocate() has returned null
    unsigned attentive_polls_ = 0;
    std::uint64_t regions_made_ = 0;
};

}  // namespace farside::btl::sm
