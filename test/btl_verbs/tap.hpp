#pragma once

#include <infiniband/verbs.h>

#include <functional>
#include <ostream>
#include <set>

#include "btl_verbs/device.hpp"

namespace farside::btl::test {

/// Counts what a verbs device's contexts post while it lives, and may spoil their datagrams.
/// One thread only.
class Tap : NonMovable {
public:
    struct Counts {
        std::size_t doorbells = 0;
        std::size_t writes = 0;
        std::size_t fetches = 0;
        std::size_t signalled = 0;
        std::size_t inlined = 0;
        bool operator==(const Counts&) const = default;
    };

    explicit Tap(Device& device)
        : device_(device), adapter_(static_cast<verbs::Device&>(device).adapter()) {
        current() = this;
        own_post_ = std::exchange(adapter_.ops.post_send, post);
    }
    ~Tap() { adapter_.ops.post_send = own_post_; }

    // Of reliable queue pairs.
    Counts counts;
    std::set<std::uint32_t> queue_pairs;
    int refusal = 0;  ///< an errno value for their posts
    /// Sees each datagram, which it may replace. It is lost if its secret is changed.
    std::function<void(std::uint32_t to, verbs::Handshake&)> on_datagram;

private:
    static Tap*& current() {
        static Tap* tap = nullptr;
        return tap;
    }

    static int post(ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) {
        Tap& tap = *current();
        if (pair->qp_type == IBV_QPT_UD) {
            auto& handshake = *reinterpret_cast<verbs::Handshake*>(first->sg_list->addr);
            if (tap.on_datagram) tap.on_datagram(first->wr.ud.remote_qpn, handshake);
            return tap.own_post_(pair, first, refused);
        }
        if (tap.refusal != 0) {
            *refused = first;
            return tap.refusal;
        }
        tap.queue_pairs.insert(pair->qp_num);
        ++tap.counts.doorbells;
        for (const ibv_send_wr* work = first; work; work = work->next) {
            if (work->opcode != IBV_WR_SEND)
                ++(work->opcode == IBV_WR_RDMA_WRITE ? tap.counts.writes : tap.counts.fetches);
            tap.counts.signalled += (work->send_flags & IBV_SEND_SIGNALED) != 0 ? 1 : 0;
            tap.counts.inlined += (work->send_flags & IBV_SEND_INLINE) != 0 ? 1 : 0;
        }
        return tap.own_post_(pair, first, refused);
    }

    Ref<Device> device_;
    ibv_context& adapter_;
    decltype(ibv_context_ops::post_send) own_post_ = nullptr;
};

inline void PrintTo(const Tap::Counts& counts, std::ostream* out) {
    *out << counts.doorbells << " doorbells, " << counts.writes << " writes, " << counts.fetches
         << " fetches, " << counts.signalled << " signalled, " << counts.inlined << " inline";
}

}  // namespace farside::btl::test
