#pragma once

#include <list>

#include "osc_rdma/stall/account.hpp"
#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

/// Speaks for a window. When a wait on it has lasted too long, it asks all its ranks for their
/// accounts, and explains what they say. Those that it has asked then keep quiet.
/// It is made and destroyed without the engine's lock.
class Witness final : public Inspector, private Onlooker, private Chore, NonMovable {
public:
    Witness(const WindowConfig& config, const Members& members, Switchboard& board,
            const Epochs& epochs);
    ~Witness();

    [[nodiscard]] WindowLabel label() const override { return label_for(name()); }
    [[nodiscard]] int rank() const noexcept override { return members_.self(); }
    [[nodiscard]] int size() const noexcept override { return members_.size(); }
    [[nodiscard]] Member member(int rank) const noexcept override;
    [[nodiscard]] DirectPath& closed_path() const noexcept override {
        return board_.engine().closed_path();
    }
    void observe(WaitObserver& observer) noexcept override { board_.observer = &observer; }
    void send_note(int rank, ByteView bytes) override;
    void await_notes() override;
    std::vector<Note> take_notes() override;

private:
    using Clock = Vigil::Clock;

    /// This rank's, while the answers come in.
    struct Inquiry {
        const Vigil* vigil;
        Clock::time_point deadline;
        std::vector<int> asked;
        std::map<int, Account> accounts;
    };
    /// This rank's own account, while it is put together.
    struct Testimony {
        std::vector<int> askers;
        Clock::time_point deadline;
        Account account;
        std::size_t engines_heard = 0;
    };
    /// The program waits in its MPI, perhaps for a request that a lock holds up.
    struct RequestWait {
        Vigil* vigil;
        Origin::Mark mark;
    };

    Vigil& begin_vigil(Cause cause, int peer, std::string call) override;
    void keep_vigil(Vigil& vigil) override;
    void end_vigil(Vigil& vigil) noexcept override;
    void look_at_requests() override;
    void end_request_wait_if_over() noexcept;

    // inquiry.cpp
    void inquire(const Vigil& vigil);
    void conclude_if_due();
    void on_note(int peer, wire::Topic topic, Bytes bytes) override;
    void owe_account_to(int asker);
    bool attend() noexcept override;
    bool gather_testimony();
    void testify(Account& account, int ranks_asked) override;
    [[nodiscard]] Account::Window describe_epochs() const;

    [[nodiscard]] std::string name() const { return board_.engine().host().window_name(handle_); }
    /// May read the program's debug information, which only a stall is worth.
    [[nodiscard]] WindowLabel label_for(std::string_view name) const;
    [[nodiscard]] std::uint64_t identity() const noexcept;
    [[nodiscard]] int world_rank(int rank) const noexcept { return member(rank).world_rank; }

    const Members& members_;
    Switchboard& board_;
    const Epochs& epochs_;
    void* const handle_;
    const CallSite made_at_;
    const bool takes_notes_;

    std::list<Vigil> vigils_;
    std::optional<RequestWait> request_wait_;
    std::unique_ptr<Inquiry> inquiry_;
    std::unique_ptr<Testimony> testimony_;
    std::vector<int> noted_;  ///< ranks that have been sent notes since await_notes()
    std::vector<Note> notes_;
};

}  // namespace farside::osc
