#pragma once

#include <mutex>
#include <unordered_map>

#include "mca/completion/completion_port.hpp"
#include "openmpi/btl/bridge.h"

namespace farside::openmpi {

class Bridge;

/// Another process, as the C half holds it.
struct BridgePeer {
    btl::Peer* port_peer = nullptr;
    std::uint64_t process = 0;
    std::string node;
};

/// One of ob1's descriptors. Its payload in the pool is the C half's note.
class Message final : public FreeListItem, public btl::Completion {
    OBJ_CLASS(Message, FreeListItem);

public:
    explicit Message(const Payload& payload) noexcept
        : bridge(*static_cast<Bridge*>(payload.owner)), note(payload.data) {}
    void complete(const btl::Failure& failure) noexcept override;

    Bridge& bridge;
    void* note;
    BridgePeer* peer = nullptr;
    btl::Fragment* fragment = nullptr;
};

/// One of ob1's puts or gets.
class BridgeTransfer final : public FreeListItem {
    OBJ_CLASS(BridgeTransfer, FreeListItem);

public:
    explicit BridgeTransfer(const Payload& payload) noexcept : note(payload.data) {}

    void* note;
    Ref<btl::RemoteMemory> memory;
};

/// Carries ob1's traffic over a port of its own. Transfers end in a completion queue; messages, for
/// which a nanosecond counts, end in callbacks.
///
/// One lock serialises the port, and is let go around every call up into Open MPI: ob1 calls back
/// in from there, and takes locks that other threads hold while they send. To the port, whatever
/// another thread does meanwhile is something that the callback did.
class Bridge final : btl::PortListener {
public:
    /// Throws, with the cause, if the BTL has no device.
    explicit Bridge(const farside_btl_settings& settings);
    /// Finishes what is in flight, with no more calls into Open MPI.
    ~Bridge();

    // bridge.cpp
    [[nodiscard]] farside_btl_offer offer() const noexcept;
    BridgePeer* connect(const farside_btl_process& process);
    int progress() noexcept;

    // connectivity_reports.cpp
    void check_with(ByteView address, bool is_parent);
    [[nodiscard]] bool has_all_reports() const noexcept { return missing_reports_ == 0; }
    void end_check(bool works);

    // messages.cpp
    farside_btl_message allocate(BridgePeer& peer, std::size_t size);
    void release(Message& message) noexcept;
    void send(Message& message, std::uint8_t tag, std::size_t size) noexcept;
    void finish(Message& message, const btl::Failure& failure) noexcept;

    // transfers.cpp
    void* expose(BridgePeer& peer, std::byte* start, std::size_t size);
    void deregister(void* handle) noexcept;
    void transfer(BridgePeer& peer, const farside_btl_transfer& request);

private:
    /// None of Open MPI's own.
    static constexpr std::uint8_t check_tag = 0;

    /// A mutex that costs nothing in a program whose threads take turns in MPI.
    class Lock {
    public:
        explicit Lock(bool needed) noexcept : needed_(needed) {}
        void lock() {
            if (needed_) mutex_.lock();
        }
        bool try_lock() { return !needed_ || mutex_.try_lock(); }
        void unlock() {
            if (needed_) mutex_.unlock();
        }

    private:
        bool needed_;
        std::mutex mutex_;
    };

    /// Runs `call` without the lock, unless Open MPI is no longer there to be called.
    void call_up(auto call) noexcept {
        if (closing_) return;
        lock_.unlock();
        call();
        lock_.lock();
    }

    void on_message(std::uint64_t source, std::uint8_t tag, ByteView payload) noexcept override;
    void on_peer_failed(std::uint64_t process, const btl::Failure& failure) noexcept override;
    void give_up(std::uint64_t process, const btl::Failure& failure) noexcept;
    void report_unreachable(const farside_btl_process& process);
    void tell_parent(bool is_report);
    void on_report(ByteView payload) noexcept;
    void deliver_early_messages() noexcept;
    void finish_transfer(const btl::Entry& entry) noexcept;
    void recycle(Message& message) noexcept;

    farside_btl_settings settings_;
    btl::Query query_;
    btl::Component& component_;
    btl::CompletionQueue transfers_ended_{SIZE_MAX};
    btl::CompletionPort completions_;
    btl::Port& port_ = completions_.port();
    Bytes address_;
    Lock lock_;

    std::unordered_map<std::uint64_t, BridgePeer> peers_;
    FreeList<Message> messages_;
    FreeList<BridgeTransfer> transfers_;
    std::unordered_map<void*, std::pair<Bytes, Ref<btl::Exposure>>> exposures_;  ///< by handle

    bool is_checking_ = false;
    btl::Peer* parent_ = nullptr;
    std::size_t missing_reports_ = 0;
    /// From ranks that left the check sooner, by tag. ob1 can't take them yet.
    std::vector<std::pair<std::uint8_t, Bytes>> early_messages_;

    bool in_progress_ = false;
    bool closing_ = false;
    bool reported_unreachable_ = false;
    std::uint64_t messages_sent_ = 0;
    std::uint64_t bytes_by_rdma_ = 0;
};

}  // namespace farside::openmpi
