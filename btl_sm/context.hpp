#pragma once

#include <map>
#include <vector>

#include "btl_sm/doorbell.hpp"
#include "btl_sm/endpoint.hpp"
#include "btl_sm/fragment.hpp"
#include "btl_sm/inbox.hpp"
#include "btl_sm/ring_reader.hpp"
#include "btl_sm/streaming_copy.hpp"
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
    [[nodiscard]] bool is_alive(btl::Endpoint& peer,
                                std::chrono::seconds silence) noexcept override;
    unsigned progress() noexcept override;
    [[nodiscard]] bool busy() const noexcept override;
    [[nodiscard]] Sleep prepare_to_sleep() noexcept override;
    [[nodiscard]] int wait_descriptor() const noexcept override { return doorbell_.descriptor(); }

private:
    static constexpr Failure peer_gone{Status::peer_failed, 0, "the peer has closed or ended"};

    // context.cpp
    void leave_remains();

    // queue_entries.cpp
    Posted send_queue_entry(Endpoint& peer, Fragment& fragment) noexcept;
    bool post(Endpoint& peer, QueueEntry::Kind kind, std::uint8_t tag, ByteView body) noexcept;
    bool keeps_busy(Endpoint& peer) const noexcept;
    bool open_ring(Endpoint& peer) noexcept;
    unsigned read_queue_entries() noexcept;
    bool read(const QueueEntry& queue_entry);

    // send.cpp
    void leave_staging_buffer(Fragment& fragment) noexcept;
    bool check_peer(Endpoint& peer) noexcept;
    void wake(Endpoint& peer) noexcept;
    Posted note_reference(Endpoint& peer, Fragment& fragment) noexcept;
    Posted send_by_reference(Endpoint& peer, Fragment& fragment) noexcept;
    Posted stall(Endpoint& peer) noexcept;
    void await_consumption(Endpoint& peer) noexcept;
    void collect_unread(Endpoint& peer) noexcept;
    void end_reference(Endpoint& peer, const Failure& outcome) noexcept;
    void give_up_on(Endpoint& peer, const Failure& failure) noexcept;

    // transfer.cpp
    Posted transfer(Endpoint& peer, Direction direction, LocalSpan local, RemoteAddress remote,
                    Completion& done) noexcept;
    bool can_invite(Endpoint& peer, const Copy& transfer) noexcept;
    Posted copy_jointly(Endpoint& peer, const Copy& transfer, RemoteAddress remote,
                        Completion& done) noexcept;
    static Failure conclude(Endpoint& peer, const Endpoint::PendingCopy& copy) noexcept;

    // progress.cpp
    void watch(Endpoint& peer) noexcept;
    void expect_news() noexcept;
    [[nodiscard]] bool has_news() const noexcept;
    [[nodiscard]] bool has_news(const Endpoint& peer) const noexcept;
    unsigned attend() noexcept;
    unsigned attend(Endpoint& peer) noexcept;
    void look_for_dead_peers() noexcept;
    static bool has_free_fragment(const BasicFreeList& pool) noexcept {
        return pool.in_use() < pool.capacity();
    }
    [[nodiscard]] bool is_fed() const noexcept { return starved_ && has_free_fragment(*starved_); }

    Ref<Device> device_;
    Limits limits_;
    std::uint64_t name_;
    Doorbell doorbell_;
    Address address_;
    ReaderState reader_state_;
    FragmentMemory fragment_memory_;
    /// A message to each of many peers would otherwise touch a page for each.
    FreeList<Fragment> short_pool_;
    FreeList<Fragment> long_pool_;
    FreeList<StagingBuffer> staging_buffers_;
    StreamingCopy streaming_copy_;
    Inbox* inbox_ = nullptr;

    std::vector<RingReader> readers_;
    std::map<Bytes, Ref<Endpoint>> endpoints_;
    /// Peers that hold fragments or are waited for. It always has room for all endpoints.
    std::vector<Endpoint*> watched_;
    Fifo<Fragment>
        completed_;           ///< fragments that have been read, and whose senders want to be told
    bool attentive_ = false;  ///< progress() has more to look at than incoming rings
    const BasicFreeList* starved_ = nullptr;  ///< the pool for which allocate() returned null
    std::uint64_t queue_entries_sent_ = 0;
    unsigned attentive_polls_ = 0;
    std::uint64_t regions_made_ = 0;
};

}  // namespace farside::btl::sm
