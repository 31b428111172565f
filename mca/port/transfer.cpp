#include "mca/port/transfer.hpp"

#include <algorithm>
#include <cstring>

#include "mca/port/rail_probe.hpp"

namespace farside::btl {
namespace {

constexpr std::size_t kibibyte = 1024;
/// Below this, a second rail costs more in posts than it saves on the wire.
constexpr std::size_t stripe_from = 64 * kibibyte;
/// For pieces that are striped, so that the rails overlap.
constexpr std::size_t pipelined_piece = 1024 * kibibyte;
constexpr std::size_t whole_share = 1024;
constexpr std::size_t pieces_in_flight_per_lane = 8;
/// So that a stalled peer pins a bounded amount of memory.
constexpr std::size_t bounce_bytes_per_peer = BounceBuffer::large_per_peer * BounceBuffer::large;

constexpr Failure no_buffer{Status::no_memory, 0,
                            "no memory for a transfer, or none that can be registered; raise the "
                            "locked-memory limit (ulimit -l)"};
constexpr Failure no_rail_for_atomics{Status::unsupported, 0,
                                      "the device for atomics does not lead to the peer"};

}  // namespace

void Piece::complete(const Failure& failure) noexcept {
    transfer->on_piece_complete(*this, failure);
}

void Piece::complete_locally() noexcept {
    transfer->release_source(*this);
    transfer->report_free_source();
}

void InlinePut::complete(const Failure& failure) noexcept {
    --peer_->unfinished_transfers_;
    if (!failure) rail_->bytes_carried += size_;
    pool_.put(*this);
    done_->complete(failure);
}

void Transfer::aim(Port& port, Peer& peer, const RemoteMemory& memory, std::uint64_t offset,
                   std::size_t size, Completion& done) noexcept {
    port_ = &port;
    peer_ = &peer;
    memory_ = &memory;
    done_ = &done;
    offset_ = offset;
    size_ = size;
}

bool Transfer::put(const std::byte* from) noexcept {
    start(Kind::put, const_cast<std::byte*>(from));  // LocalSpan serves both directions
    owes_local_completion_ = !is_source_free();
    return !owes_local_completion_;
}

void Transfer::end_inline_put(Posted posted) noexcept {
    const RemoteMemory::Lane& over = memory_->data_[peer_->lanes_.front()];
    failure_ = posted == Posted::failed ? over.context->last_failure() : Failure{};
    if (!failure_) over.rail->bytes_carried += size_;
    ++peer_->unfinished_transfers_;
    finish_if_over();
}

void Transfer::get(std::byte* to) noexcept { start(Kind::get, to); }

void Transfer::atomic(const Atomic& operation, std::uint64_t& result, std::span<std::byte> to,
                      std::uint64_t get_offset) noexcept {
    operation_ = operation;
    result_ = &result;
    word_offset_ = std::exchange(offset_, get_offset);
    size_ = to.size();
    start(Kind::atomic, to.data());
}

void Transfer::start(Kind kind, std::byte* local) noexcept {
    kind_ = kind;
    local_ = local;
    lanes_ = next_lane_ = cut_ = 0;
    owes_atomic_ = kind == Kind::atomic;
    owes_local_completion_ = false;
    failure_ = {};
    ++peer_->unfinished_transfers_;

    if (peer_->transfers_.empty() && advance()) {
        finish_if_over();
    } else {
        if (lanes_ == 0) port_->untried_work_ = true;  // nothing is posted that could wake the port
        enter_backlog();
    }
}

/// False until the probe has found what the transfer needs.
bool Transfer::has_path() noexcept {
    using Finding = RailProbe::Trial::Finding;
    if (kind_ != Kind::atomic) return !peer_->lanes_.empty();
    const std::optional<Path>& path = peer_->route_.atomics;
    const Finding finding = peer_->probe_ && path ? peer_->probe_->finding(*path) : Finding::open;
    if (finding == Finding::dead) failure_ = no_rail_for_atomics;
    return finding != Finding::none;
}

/// Cuts the transfer so that the lanes finish together: `piece_size_` is the fastest one's.
void Transfer::plan() noexcept {
    lanes_ = size_ < stripe_from || kind_ == Kind::atomic ? 1 : peer_->lanes_.size();
    piece_size_ = size_;
    if (lanes_ == 1) return;
    std::size_t shares = 0;
    for (std::size_t index = 0; index < lanes_; ++index) shares += share_of(index, whole_share);
    piece_size_ = std::min(size_ / shares * whole_share + whole_share, pipelined_piece);
    for (std::size_t index = 0; index < lanes_; ++index) {
        const Capabilities& can = lane(index).rail->capabilities();
        piece_size_ = std::min(piece_size_, can.max_transfer);
        if (can.needs_local_region) piece_size_ = std::min(piece_size_, BounceBuffer::large);
    }
}

std::size_t Transfer::share_of(std::size_t lane_index, std::size_t size) const noexcept {
    if (peer_->top_speed_ == 0) return size;
    return std::max<std::size_t>(
        size * lane(lane_index).rail->capabilities().speed / peer_->top_speed_, 1);
}

bool Transfer::advance() noexcept {
    if (!failure_ && peer_->failure_ && (refused_ || has_more())) failure_ = peer_->failure_;
    if (lanes_ == 0 && !failure_) {
        if (!has_path()) return false;
        plan();
    }
    while (!failure_ && in_flight_ < lanes_ * pieces_in_flight_per_lane) {
        if (!refused_ && !has_more()) break;
        if (kind_ == Kind::atomic && in_flight_ > 0 &&
            !lane(0).rail->capabilities().gets_follow_atomics)
            break;
        Piece* piece = refused_ ? std::exchange(refused_, nullptr) : cut_piece();
        if (!piece) return static_cast<bool>(failure_);
        switch (post(*piece)) {
            case Posted::done: retire(*piece, {}); break;
            case Posted::in_flight: ++in_flight_; break;
            case Posted::try_again: refused_ = piece; return false;
            case Posted::failed: retire(*piece, lane(piece->lane).context->last_failure()); break;
        }
    }
    if (failure_ && refused_) retire(*std::exchange(refused_, nullptr), failure_);
    return true;
}

const RemoteMemory::Lane& Transfer::lane(std::size_t index) const noexcept {
    return kind_ == Kind::atomic ? memory_->atomics_ : memory_->data_[peer_->lanes_[index]];
}

/// Null if something must be returned first, or, with `failure_` set, if nothing will be.
Piece* Transfer::cut_piece() noexcept {
    Piece* piece = nullptr;
    try {
        piece = port_->pools_->pieces.get();
        if (!piece) return nullptr;
        piece->transfer = this;
        piece->lane = next_lane_;
        piece->start = cut_;
        piece->is_atomic = std::exchange(owes_atomic_, false);
        if (piece->is_atomic) return piece;

        Rail& rail = *lane(next_lane_).rail;
        piece->size =
            std::min({size_ - cut_, lanes_ == 1 ? size_ : share_of(next_lane_, piece_size_),
                      rail.capabilities().max_transfer});
        if (!rail.capabilities().needs_local_region || give_region(*piece, rail)) {
            piece->holds_source = kind_ == Kind::put && !piece->bounce;
            source_holders_ += piece->holds_source ? 1 : 0;
            cut_ += piece->size;
            if (++next_lane_ == lanes_) next_lane_ = 0;
            return piece;
        }
    } catch (const std::exception&) {
        failure_ = no_buffer;
    }
    if (piece) port_->pools_->pieces.put(*piece);
    return nullptr;
}

bool Transfer::give_region(Piece& piece, Rail& rail) {
    std::byte* const start = local_ + piece.start;
    if (size_ >= RegistrationCache::shortest) {
        extents_.resize(lanes_);
        LocalExtent& extent = extents_[piece.lane];
        if (!extent.end || start >= extent.end)
            extent = rail.find_local(start, size_ - piece.start);
        piece.size = std::min<std::size_t>(piece.size, extent.end - start);
        if (extent.region) {
            piece.in_place = extent;
            return true;
        }
    }

    const bool is_large = piece.size > BounceBuffer::small;
    const std::size_t wanted = is_large ? BounceBuffer::large : BounceBuffer::small;
    if (peer_->bounce_bytes_ + wanted > bounce_bytes_per_peer) return false;
    piece.bounce = rail.take_bounce_buffer(is_large, peer_->bounce_bytes_ == 0);
    if (!piece.bounce) return false;
    peer_->bounce_bytes_ += piece.bounce->capacity;
    piece.size = std::min(piece.size, piece.bounce->capacity);
    if (kind_ == Kind::put) std::memcpy(piece.bounce->data, start, piece.size);
    return true;
}

Posted Transfer::post(Piece& piece) noexcept {
    const RemoteMemory::Lane& over = lane(piece.lane);
    if (piece.is_atomic) {
        return over.context->atomic(*over.endpoint, operation_, {over.key.get(), word_offset_},
                                    *result_, piece);
    }
    const RemoteAddress remote{over.key.get(), offset_ + piece.start};
    const LocalSpan local = piece.bounce
                                ? LocalSpan{piece.bounce->data, piece.size, piece.bounce->region}
                                : LocalSpan{local_ + piece.start, piece.size, piece.in_place.region,
                                            piece.holds_source};
    return kind_ == Kind::put ? over.context->put(*over.endpoint, local, remote, piece)
                              : over.context->get(*over.endpoint, local, remote, piece);
}

void Transfer::retire(Piece& piece, const Failure& failure) noexcept {
    Rail& rail = *lane(piece.lane).rail;
    if (!failure_) failure_ = failure;
    if (!failure && !piece.is_atomic) rail.bytes_carried += piece.size;
    if (BounceBuffer* bounce = std::exchange(piece.bounce, nullptr)) {
        if (!failure && kind_ != Kind::put) {
            std::memcpy(local_ + piece.start, bounce->data, piece.size);
        }
        if (!failure) rail.bytes_copied += piece.size;
        peer_->bounce_bytes_ -= bounce->capacity;
        rail.give_back(*bounce);
    }
    piece.in_place = {};
    release_source(piece);
    port_->pools_->pieces.put(piece);
}

void Transfer::release_source(Piece& piece) noexcept {
    if (std::exchange(piece.holds_source, false)) --source_holders_;
}

void Transfer::report_free_source() noexcept {
    const bool ends_now = in_flight_ == 0 && !refused_;
    if (!owes_local_completion_ || !is_source_free() || failure_ || ends_now) return;
    owes_local_completion_ = false;
    done_->complete_locally();
}

void Transfer::on_piece_complete(Piece& piece, const Failure& failure) noexcept {
    --in_flight_;
    retire(piece, failure);
    report_free_source();
    if (in_backlog_) return;
    if (has_more()) {
        enter_backlog();  // which this progress() has yet to restart
    } else {
        finish_if_over();
    }
}

void Transfer::enter_backlog() noexcept {
    in_backlog_ = true;
    peer_->transfers_.push(*this);
    port_->schedule(*peer_);
}

void Transfer::leave_backlog() noexcept {
    in_backlog_ = false;
    finish_if_over();
}

void Transfer::finish_if_over() noexcept {
    if (in_flight_ > 0) return;
    port_->finished_.push(*this);
    port_->more_to_do_ = true;
}

void Transfer::conclude() noexcept {
    Completion& done = *done_;
    const Failure failure = failure_;
    --peer_->unfinished_transfers_;
    extents_.clear();
    port_->pools_->transfers.put(*this);
    done.complete(failure);
}

}  // namespace farside::btl
