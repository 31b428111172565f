#pragma once

#include "mca/port/port.hpp"
#include "osc_rdma/request.hpp"

namespace farside::osc {

/// One put, get or atomic that a port is carrying out. The engine pools them, because one can
/// outlive its window when a peer fails.
class Flight final : public FreeListItem, public btl::Completion {
    OBJ_CLASS(Flight, FreeListItem);

public:
    class Owner {
    public:
        virtual void on_transfer_done(Flight& flight, const btl::Failure& failure) noexcept = 0;

    protected:
        ~Owner() = default;
    };

    explicit Flight(const Payload& payload) noexcept
        : pool_(*static_cast<BasicFreeList*>(payload.owner)) {}

    void complete(const btl::Failure& failure) noexcept override {
        done = true;
        memory = {};
        owner ? owner->on_transfer_done(*this, failure) : recycle();
    }

    void recycle() noexcept { pool_.put(*this); }

    Owner* owner = nullptr;  ///< null once nobody cares
    Request* request = nullptr;
    Ref<btl::RemoteMemory> memory;
    std::uint64_t fetched = 0;  ///< by an atomic
    /// Where an atomic's issuer, which waits for it, wants to hear how it went.
    struct Outcome {
        bool known = false;
        btl::Failure failure;
        std::uint64_t fetched = 0;
    }* outcome = nullptr;
    bool done = false;

private:
    BasicFreeList& pool_;
};

}  // namespace farside::osc
