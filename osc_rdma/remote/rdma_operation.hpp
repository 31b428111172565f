#pragma once

#include "mca/port/port.hpp"
#include "osc_rdma/request.hpp"

namespace farside::osc {

/// One put, get or atomic that a port is carrying out. The engine pools them, because one can
/// outlive its window when a peer fails.
class RdmaOperation final : public FreeListItem, public btl::Completion {
    OBJ_CLASS(RdmaOperation, FreeListItem);

public:
    class Owner {
    public:
        virtual void on_done(RdmaOperation& operation, const btl::Failure& failure) noexcept = 0;

    protected:
        ~Owner() = default;
    };
    /// For an issuer that waits for the operation. It is shared, because the wait may end first.
    struct Outcome {
        bool known = false;
        btl::Failure failure;
        std::uint64_t fetched = 0;
        Bytes data;  ///< for a get of the engine's own
    };
    struct State {
        Owner* owner = nullptr;  ///< null once nobody cares
        Request* request = nullptr;
        Ref<btl::RemoteMemory> memory;
        std::shared_ptr<Outcome> outcome;
        bool is_buffer_free = false;
        bool done = false;
        bool is_essential = false;  ///< other ranks depend on it, so its failure is the window's
        // Of an atomic.
        std::optional<std::int64_t> word;  ///< its offset
        bool commutes = false;             ///< is an addition with no result
        void* result = nullptr;
        std::uint64_t fetched = 0;
    };

    explicit RdmaOperation(const Payload& payload) noexcept
        : pool_(*static_cast<BasicFreeList*>(payload.owner)) {}

    void complete_locally() noexcept override { state.is_buffer_free = true; }
    void complete(const btl::Failure& failure) noexcept override {
        state.done = state.is_buffer_free = true;
        state.owner ? state.owner->on_done(*this, failure) : recycle();
    }
    void recycle() noexcept {
        state = {};
        pool_.put(*this);
    }

    State state;

private:
    BasicFreeList& pool_;
};

}  // namespace farside::osc
