#pragma once

// Pooled descriptors of outgoing work. Each builds its work request and scatter entry once, so that
// posting sets only what differs. Receive fragments are in receive_queue.hpp.

#include "btl_verbs/memory.hpp"

namespace farside::btl::verbs {

/// A work request with its one scatter entry. It points into itself.
struct Request : NonMovable {
    Request(ibv_wr_opcode opcode, const void* memory, std::size_t size,
            std::uint32_t local_key) noexcept
        : entry{address_of(memory), static_cast<std::uint32_t>(size), local_key} {
        work.opcode = opcode;
        work.sg_list = &entry;
        work.num_sge = 1;
    }
    ~Request() = default;

    void aim(const RemoteSpan& memory, std::uint64_t offset) noexcept {
        work.wr.rdma.remote_addr = memory.address + offset;
        work.wr.rdma.rkey = memory.key;
    }

    ibv_send_wr work{};
    ibv_sge entry;
};

/// What a send queue holds while the adapter may use its memory.
class Outgoing {
public:
    virtual void finish(const Failure& failure) noexcept = 0;
    /// The adapter has done with a write's source, though the write isn't finished.
    virtual void finish_locally() noexcept {}

protected:
    ~Outgoing() = default;
};

/// A free list whose items find it through `Payload::owner`.
template <class Item>
class Pool {
public:
    explicit Pool(const FreeListConfig& config) : list_(owned_by(config, &list_)) {}

    [[nodiscard]] Item* get() { return list_.get(); }
    /// Gives the pool its first items, after which get() doesn't throw.
    void prime() {
        if (list_.capacity() == 0) list_.put(*list_.get());
    }

private:
    static FreeListConfig owned_by(FreeListConfig config, void* list) noexcept {
        config.owner = list;
        return config;
    }

    FreeList<Item> list_;
};

/// Lets an `Item` of a Pool return to it.
template <class Item>
class Pooled : public Outgoing {
public:
    void recycle() noexcept { list_->put(static_cast<Item&>(*this)); }

protected:
    explicit Pooled(const Payload& memory) noexcept
        : list_(static_cast<FreeList<Item>*>(memory.owner)) {}
    ~Pooled() = default;

private:
    FreeList<Item>* list_;
};

/// A message. Its memory holds a RingPrefix, a Header, an Envelope and the payload.
class SendFragment final : public Fragment, public Pooled<SendFragment> {
    OBJ_CLASS(SendFragment, Fragment);

public:
    static constexpr std::size_t headroom = sizeof(RingPrefix) + frame_overhead;

    explicit SendFragment(const Payload& memory) noexcept
        : Pooled(memory),
          as_send(IBV_WR_SEND, memory.data + sizeof(RingPrefix), 0, registration_of(memory).lkey),
          as_ring_write(IBV_WR_RDMA_WRITE, memory.data, 0, registration_of(memory).lkey) {
        payload = memory.data + headroom;
    }

    [[nodiscard]] std::byte* ring_prefix() const noexcept { return payload - headroom; }
    [[nodiscard]] std::byte* frame() const noexcept { return payload - frame_overhead; }

    void finish(const Failure& failure) noexcept override {
        Completion* done = completion;
        recycle();
        if (done) done->complete(failure);
    }

    Request as_send;
    Request as_ring_write;
};

/// A frame of the transport's own: credits, the offer of a ring, or a FIN.
class ControlFragment final : public FreeListItem, public Pooled<ControlFragment> {
    OBJ_CLASS(ControlFragment, FreeListItem);

public:
    static constexpr std::size_t size = sizeof(Header) + sizeof(RemoteSpan);

    explicit ControlFragment(const Payload& memory) noexcept
        : Pooled(memory),
          frame(memory.data),
          request(IBV_WR_SEND, frame, size, registration_of(memory).lkey) {}

    void finish(const Failure& /*failure*/) noexcept override { recycle(); }

    std::byte* frame;
    Request request;
};

/// A put or a get, on the caller's memory. A put's payload has room for the longest inline data.
template <ibv_wr_opcode Opcode>
class TransferFragment final : public FreeListItem, public Pooled<TransferFragment<Opcode>> {
    OBJ_CLASS(TransferFragment, FreeListItem);

public:
    explicit TransferFragment(const Payload& memory) noexcept
        : Pooled<TransferFragment>(memory),
          copy_(memory.data),
          copys_key_(memory.data ? registration_of(memory).lkey : 0) {}

    void prepare(LocalSpan local, RemoteAddress remote, Completion& done) noexcept {
        request.entry = {address_of(local.start), static_cast<std::uint32_t>(local.size),
                         local.region ? static_cast<const Region*>(local.region)->local_key() : 0};
        request.aim(static_cast<const RemoteKey*>(remote.key)->span, remote.offset);
        done_ = &done;
    }
    /// Frees a short source that the library won't copy during the call.
    void copy(LocalSpan source) noexcept {
        std::memcpy(copy_, source.start, source.size);
        request.entry.addr = address_of(copy_);
        request.entry.lkey = copys_key_;
    }

    void finish(const Failure& failure) noexcept override {
        this->recycle();
        done_->complete(failure);
    }
    void finish_locally() noexcept override { done_->complete_locally(); }

    Request request{Opcode, nullptr, 0, 0};

private:
    std::byte* copy_;
    std::uint32_t copys_key_;
    Completion* done_ = nullptr;
};

using PutFragment = TransferFragment<IBV_WR_RDMA_WRITE>;
using GetFragment = TransferFragment<IBV_WR_RDMA_READ>;

/// An atomic operation, with a registered word for the earlier value.
class AtomicFragment final : public FreeListItem, public Pooled<AtomicFragment> {
    OBJ_CLASS(AtomicFragment, FreeListItem);

public:
    explicit AtomicFragment(const Payload& memory) noexcept
        : Pooled(memory),
          request(IBV_WR_ATOMIC_FETCH_AND_ADD, memory.data, sizeof(std::uint64_t),
                  registration_of(memory).lkey),
          fetched_(memory.data) {}

    void prepare(const Atomic& operation, RemoteAddress word, std::uint64_t& result,
                 Completion& done) noexcept {
        const bool adds = operation.kind == Atomic::Kind::fetch_add;
        const RemoteSpan& memory = static_cast<const RemoteKey*>(word.key)->span;
        request.work.opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
        request.work.wr.atomic = {.remote_addr = memory.address + word.offset,
                                  .compare_add = adds ? operation.operand : operation.expected,
                                  .swap = adds ? 0 : operation.operand,
                                  .rkey = memory.key};
        result_ = &result;
        done_ = &done;
    }

    void finish(const Failure& failure) noexcept override {
        if (!failure) *result_ = load<std::uint64_t>(fetched_);
        recycle();
        done_->complete(failure);
    }

    Request request;

private:
    const std::byte* fetched_;
    std::uint64_t* result_ = nullptr;
    Completion* done_ = nullptr;
};

}  // namespace farside::btl::verbs
