#pragma once

#include <list>
#include <set>

#include "osc_rdma/stall/account.hpp"
#include "osc_rdma/sync/epochs.hpp"

namespace farside::osc {

/// Speaks for a window. When a wait on it has lasted too long, it asks its ranks for their
/// accounts, and explains what they say. Those that it has asked then keep quiet. An inquiry
/// spreads from rank to rank over the connections that there are, and never opens one. It is made
/// and destroyed without the engine's lock.
class Witness final : public Inspector, private Onlooker, private Chore, NonMovable {
public:
    Witness(const WindowConfig& config, const Members& members, Switchboard& board,
            const Epochs& epochs);
    ~Witness();

    [[nodiscard]] WindowLabel label() const override { return label_for(name()); }
    [[nodiscard]] int rank() const noexcept override { return members_.self(); }
    [[nodiscard]] int size() const noexcept override { return members_.size(); }
    [[nodiscard]] Member member(int rank) const noexcept override;
    [[nodiscard]] bool is_first_to_warn(std::uint64_t hash) const noexcept override;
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
        std::set<int> asked;
        std::map<int, Account> accounts;
    };
    /// This rank's own account, while it is put together.
    struct Testimony {
        std::vector<int> askers;
        Clock::time_point deadline;
        Account account;
        std::size_t engines_heard = 0;
    };
    /// Where the latest inquiry of another rank's came from.
    struct Relay {
        std::uint64_t serial = 0;
        int towards = no_rank;
        std::vector<int> asked;  ///< by this rank, on its behalf
    };
    struct Question;
    struct Answer;

    Vigil& begin_vigil(Cause cause, int peer, std::string call) override;
    void keep_vigil(Vigil& vigil) override;
    void end_vigil(Vigil& vigil) noexcept override;

    // inquiry.cpp
    void inquire(const Vigil& vigil);
    std::vector<int> pass_on(Question question, int also);
    void on_question(int peer, const Question& question);
    void on_answer(Answer answer);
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
    std::map<int, Relay> relays_;  ///< by inquirer
    std::uint64_t inquiries_ = 0;
    std::unique_ptr<Inquiry> inquiry_;
    std::unique_ptr<Testimony> testimony_;
    std::vector<int> noted_;  ///< ranks that have been sent notes since await_notes()
    std::vector<Note> notes_;
};

}  // namespace farside::osc
