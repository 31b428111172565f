// Put and get: one copy, made during the call.

#include <chrono>

#include "btl_sm/context.hpp"

namespace farside::btl::sm {
namespace {

/// About what a running target needs for one chunk.
constexpr std::chrono::microseconds patience{100};

bool settles_soon(const JointCopy& copy) noexcept {
    if (copy.is_settled()) return true;
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (std::chrono::steady_clock::now() < deadline) {
        if (copy.is_settled()) return true;
    }
    return false;
}

bool overlaps_itself(const Copy& transfer) noexcept {
    const auto here = reinterpret_cast<std::uintptr_t>(transfer.local.data());
    const auto there = reinterpret_cast<std::uintptr_t>(transfer.mapped);
    return transfer.mapped && std::max(here, there) - std::min(here, there) < transfer.local.size();
}

}  // namespace

Ref<Region> Context::register_memory(std::byte* start, std::size_t size, Access access) {
    if (!device_->capabilities.registers_memory) {
        return btl::Context::register_memory(start, size, access);
    }
    if (access == Access::remote) {
        return make<SealedRegion>(std::span(start, size), address_.secret, ++regions_made_);
    }
    auto region = make<Region>();
    region->start = start;
    region->size = size;
    return region;
}

Ref<RemoteKey> Context::import_key(btl::Endpoint& endpoint, ByteView key) {
    if (!device_->capabilities.registers_memory) return btl::Context::import_key(endpoint, key);
    auto& peer = static_cast<Endpoint&>(endpoint);
    auto imported = make<ImportedKey>(key, peer.address.secret);
    imported->mapped = peer.memory.map(imported->key().start, imported->key().size);
    if (!imported->mapped && imported->key().size != 0) {
        if (const int error = peer.memory.probe()) {
            fail(Status::unsupported, "cross-memory attach doesn't reach process ",
                 owner_process(peer.address.inbox.owner), ": ", errno_text(error));
        }
    }
    return imported;
}

Posted Context::put(btl::Endpoint& peer, LocalSpan from, RemoteAddress to,
                    Completion& done) noexcept {
    if (!device_->capabilities.registers_memory) return btl::Context::put(peer, from, to, done);
    return transfer(static_cast<Endpoint&>(peer), Direction::to_peer, from, to, done);
}

Posted Context::get(btl::Endpoint& peer, LocalSpan to, RemoteAddress from,
                    Completion& done) noexcept {
    if (!device_->capabilities.registers_memory) return btl::Context::get(peer, to, from, done);
    return transfer(static_cast<Endpoint&>(peer), Direction::from_peer, to, from, done);
}

Posted Context::transfer(Endpoint& peer, Direction direction, LocalSpan local, RemoteAddress remote,
                         Completion& done) noexcept {
    if (!check_peer(peer)) return refuse(peer.failure);
    const auto& region = static_cast<const ImportedKey&>(*remote.key);
    if (region.is_revoked()) return refuse({Status::out_of_range, 0, "the key has been revoked"});
    if (!region.key().holds(remote.offset, local.size)) {
        return refuse({Status::out_of_range, 0, "the transfer goes beyond the key's region"});
    }
    const Copy whole{direction,
                     {local.start, local.size},
                     region.key().start.pointer + remote.offset,
                     region.mapped ? region.mapped + remote.offset : nullptr};
    if (can_invite(peer, whole)) return copy_jointly(peer, whole, remote, done);

    const Failure failure = peer.memory.copy(whole);
    if (failure.status == Status::peer_failed && !Doorbell::exists(peer.address.doorbell)) {
        give_up_on(peer, failure);
    }
    return failure ? refuse(failure) : Posted::done;
}

bool Context::can_invite(Endpoint& peer, const Copy& transfer) noexcept {
    if (limits_.assist_threshold == 0 || transfer.local.size() < limits_.assist_threshold ||
        peer.inbox == inbox_ || peer.pending_copy || overlaps_itself(transfer)) {
        return false;
    }
    if (!peer.has_ring() && !open_ring(peer)) return false;
    return !peer.writer.ring()->joint_copy.was_fumbled() && peer.writer.has_room(0);
}

Posted Context::copy_jointly(Endpoint& peer, const Copy& transfer, RemoteAddress remote,
                             Completion& done) noexcept {
    JointCopy& joint = peer.writer.ring()->joint_copy;
    joint.offer(transfer, static_cast<const ImportedKey&>(*remote.key).key(), remote.offset);
    // An unread invitation serves for this transfer too. A sleeping peer is left asleep.
    if (peer.writer.refresh() >= peer.invited) {
        peer.writer.write(SlotKind::invitation, 0, {});
        peer.invited = peer.writer.position();
    }
    const Endpoint::PendingCopy copy{transfer, joint.work(transfer, peer.memory), &done};
    if (!settles_soon(joint)) {
        peer.pending_copy = copy;
        watch(peer);
        expect_news();
        return Posted::in_flight;
    }
    const Failure failure = conclude(peer, copy);
    return failure ? refuse(failure) : Posted::done;
}

/// The outcome of a joint copy that is settled.
Failure Context::conclude(Endpoint& peer, const Endpoint::PendingCopy& copy) noexcept {
    const JointCopy& joint = peer.writer.ring()->joint_copy;
    if (copy.failure || !joint.was_fumbled()) return copy.failure;
    return peer.memory.copy(joint.target_share(copy.transfer));
}

}  // namespace farside::btl::sm
