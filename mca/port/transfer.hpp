#pragma once

#include "mca/port/rail.hpp"

namespace farside::btl {

/// As much of a transfer as one post carries.
class Piece final : public FreeListItem, public Completion {
    OBJ_CLASS(Piece, FreeListItem);

public:
    explicit Piece(const Payload& /*none*/) {}
    void complete(const Failure& failure) noexcept override;
    void complete_locally() noexcept override;

    Transfer* transfer = nullptr;
    std::size_t lane = 0;
    std::size_t start = 0;  ///< within the transfer
    std::size_t size = 0;
    bool is_atomic = false;
    bool holds_source = false;  ///< of a put: the transport may still read the caller's memory
    // Where the device needs a local region, one of these gives it.
    BounceBuffer* bounce = nullptr;
    LocalExtent in_place;
};

/// A put that a context has taken whole, with no local region. It needs no Transfer.
class InlinePut final : public FreeListItem, public Completion {
    OBJ_CLASS(InlinePut, FreeListItem);

public:
    explicit InlinePut(const Payload& payload)
        : pool_(*static_cast<FreeList<InlinePut>*>(payload.owner)) {}

    void await(Peer& peer, Rail& rail, std::size_t size, Completion& done) noexcept {
        peer_ = &peer;
        rail_ = &rail;
        size_ = size;
        done_ = &done;
        ++peer.unfinished_transfers_;
    }
    void complete(const Failure& failure) noexcept override;

private:
    FreeList<InlinePut>& pool_;
    Peer* peer_ = nullptr;
    Rail* rail_ = nullptr;
    std::size_t size_ = 0;
    Completion* done_ = nullptr;
};

/// A put, get or atomic of a port, from its start to its one completion.
class Transfer final : public FreeListItem {
    OBJ_CLASS(Transfer, FreeListItem);

public:
    explicit Transfer(const Payload& /*none*/) {}

    void aim(Port& port, Peer& peer, const RemoteMemory& memory, std::uint64_t offset,
             std::size_t size, Completion& done) noexcept;
    // After aim(), one of these starts it.
    /// Returns as Port::put().
    bool put(const std::byte* from) noexcept;
    /// For a put that was `done` or `failed` at once, whose caller is yet to hear of it.
    void end_inline_put(Posted posted) noexcept;
    void get(std::byte* to) noexcept;
    /// A get into `to` follows, unless that is empty.
    void atomic(const Atomic& operation, std::uint64_t& result, std::span<std::byte> to,
                std::uint64_t get_offset) noexcept;

    /// Posts all the pieces that it may. False if it must wait in the backlog for a resource.
    [[nodiscard]] bool advance() noexcept;
    void leave_backlog() noexcept;
    /// Calls complete_locally(), if that is due.
    void report_free_source() noexcept;
    void release_source(Piece& piece) noexcept;
    void on_piece_complete(Piece& piece, const Failure& failure) noexcept;
    /// Returns to the pool, and tells the caller.
    void conclude() noexcept;

    Transfer* next = nullptr;

private:
    enum class Kind : std::uint8_t { put, get, atomic };

    void start(Kind kind, std::byte* local) noexcept;
    [[nodiscard]] bool has_path() noexcept;
    void plan() noexcept;
    [[nodiscard]] std::size_t share_of(std::size_t lane_index, std::size_t size) const noexcept;
    void enter_backlog() noexcept;
    void finish_if_over() noexcept;
    [[nodiscard]] bool has_more() const noexcept {
        return !failure_ && (owes_atomic_ || cut_ < size_);
    }
    [[nodiscard]] bool is_source_free() const noexcept {
        return cut_ == size_ && source_holders_ == 0;
    }
    [[nodiscard]] const RemoteMemory::Lane& lane(std::size_t index) const noexcept;
    [[nodiscard]] Piece* cut_piece() noexcept;
    [[nodiscard]] bool give_region(Piece& piece, Rail& rail);
    Posted post(Piece& piece) noexcept;
    void retire(Piece& piece, const Failure& failure) noexcept;

    Port* port_ = nullptr;
    Peer* peer_ = nullptr;
    const RemoteMemory* memory_ = nullptr;
    Completion* done_ = nullptr;
    std::uint64_t offset_ = 0;
    std::size_t size_ = 0;
    Kind kind_ = Kind::put;
    std::byte* local_ = nullptr;
    Atomic operation_{};
    std::uint64_t word_offset_ = 0;  ///< of the atomic; `offset_` and `size_` are then its get's
    std::uint64_t* result_ = nullptr;

    std::size_t lanes_ = 0;  ///< 0 until planned
    std::size_t piece_size_ = 0;
    std::size_t next_lane_ = 0;
    std::size_t cut_ = 0;       ///< bytes that have been given to pieces
    bool owes_atomic_ = false;  ///< no piece has it yet
    bool owes_local_completion_ = false;
    std::size_t source_holders_ = 0;
    std::vector<LocalExtent> extents_;  ///< for each lane, the one that it has got to
    Piece* refused_ = nullptr;  ///< kept whole, so that `try_again` costs no second registration
    std::size_t in_flight_ = 0;
    bool in_backlog_ = false;
    Failure failure_;  ///< the first
};

struct TransferPools {
    FreeList<Transfer> transfers;
    FreeList<Piece> pieces;
    FreeList<InlinePut> inline_puts{{.owner = &inline_puts}};
};

}  // namespace farside::btl
