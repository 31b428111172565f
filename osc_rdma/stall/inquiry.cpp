// How a Witness asks for accounts, and gives its own.

#include <bitset>

#include "mca/lines/lines.hpp"
#include "opal/log.hpp"
#include "osc_rdma/stall/witness.hpp"

namespace farside::osc {
namespace {

constexpr std::chrono::seconds time_to_answer{3};
/// Only a thread of the program's can tell which call it is in, so one is waited for.
constexpr std::chrono::milliseconds time_for_the_program{250};
/// A larger window is asked in blocks, with a speaker for each.
constexpr int most_ranks_asked = 4096;
/// Of those that the rank neither waits for nor is asked about.
constexpr std::size_t most_windows_in_account = 256;

}  // namespace

struct Witness::Question {
    int inquirer;
    std::uint64_t serial;
    std::bitset<most_ranks_asked> asked;  ///< of the inquirer's block, on the way here
};

struct Witness::Answer {
    int inquirer;
    int rank;
    std::vector<int> asked;
    Account account;
    FARSIDE_FIELDS(inquirer, rank, asked, account)
};

void Witness::inquire(const Vigil& vigil) {
    inquiry_ = std::make_unique<Inquiry>(Inquiry{&vigil, Clock::now() + time_to_answer, {}, {}});
    owe_account_to(rank());
    for (const int peer : pass_on({rank(), ++inquiries_, {}}, vigil.peer))
        inquiry_->asked.insert(peer);
}

/// Returns whom it has asked: `also`, and those of the block that are connected and may not have
/// been.
std::vector<int> Witness::pass_on(Question question, int also) {
    const int first = question.inquirer / most_ranks_asked * most_ranks_asked;
    const int end = std::min(size(), first + most_ranks_asked);
    std::vector<int> peers;
    if (also != no_rank && (also < first || also >= end)) peers.push_back(also);
    for (int peer = first; peer < end; ++peer) {
        if (question.asked[peer - first]) continue;
        if (peer != rank() && !board_.find(peer) && !members_.address(peer).link->is_connected())
            continue;
        question.asked.set(peer - first);
        if (peer != rank()) peers.push_back(peer);
    }
    for (const int peer : peers) {
        try {
            board_.with(peer).notes.send(wire::Topic::inquiry, codec::encode(question));
            if (question.inquirer == rank()) board_.with(peer).ping();
        } catch (const Error&) {
            continue;  // it will count as silent
        }
    }
    return peers;
}

void Witness::on_question(int peer, const Question& question) {
    if (question.inquirer < 0 || question.inquirer >= size() || question.inquirer == rank()) return;
    Relay& relay = relays_[question.inquirer];
    if (question.serial <= relay.serial) return;
    if (question.inquirer < rank()) inquiry_.reset();
    relay = {question.serial, peer, pass_on(question, no_rank)};
    owe_account_to(question.inquirer);
}

void Witness::on_answer(Answer answer) {
    if (answer.inquirer != rank()) {
        if (const auto relay = relays_.find(answer.inquirer); relay != relays_.end())
            board_.with(relay->second.towards)
                .notes.send(wire::Topic::account, codec::encode(answer));
    } else if (inquiry_) {
        inquiry_->accounts[answer.rank] = std::move(answer.account);
        for (const int peer : answer.asked) {
            if (peer >= 0 && peer < size() && peer != rank()) inquiry_->asked.insert(peer);
        }
    }
}

void Witness::conclude_if_due() {
    const auto has_left = [&](int peer) {
        return board_.find(peer) && board_.find(peer)->has_left();
    };
    std::map<int, Account>& accounts = inquiry_->accounts;
    const auto has_answered = [&](int peer) { return accounts.contains(peer) || has_left(peer); };
    if (!accounts.contains(rank()) ||
        (Clock::now() < inquiry_->deadline && !std::ranges::all_of(inquiry_->asked, has_answered)))
        return;

    Findings findings{{std::move(accounts[rank()])}, {}, {}};
    for (const int peer : inquiry_->asked) {
        if (!accounts.contains(peer)) {
            (has_left(peer) ? findings.left : findings.silent).push_back(world_rank(peer));
        } else {
            findings.accounts.push_back(std::move(accounts[peer]));
        }
    }
    inquiry_.reset();
    warn(explain_stall(findings, std::chrono::milliseconds(board_.engine().settings().stall) / 2));
}

void Witness::on_note(int peer, wire::Topic topic, Bytes bytes) {
    if (topic != wire::Topic::inspectors) {
        // Whatever goes wrong with an explanation is no fault of the window's.
        try {
            topic == wire::Topic::inquiry ? on_question(peer, codec::decode<Question>(bytes))
                                          : on_answer(codec::decode<Answer>(bytes));
        } catch (const std::exception& error) {
            explain(Topic::osc, "an inquiry into a stall is incomplete: ", error.what());
        }
    } else if (takes_notes_) {
        notes_.push_back({peer, std::move(bytes)});
    }
}

void Witness::owe_account_to(int asker) {
    if (!testimony_) {
        testimony_ = std::make_unique<Testimony>();
        testimony_->deadline = Clock::now() + time_for_the_program;
    }
    testimony_->askers.push_back(asker);
    board_.engine().schedule(*this);
}

bool Witness::attend() noexcept {
    bool done = true;
    attempt([&] {
        done = board_.failed() || gather_testimony();
        if (!done || board_.failed()) return;
        for (const int asker : testimony_->askers)
            on_answer({asker, rank(), relays_[asker].asked, testimony_->account});
    });
    if (done) testimony_.reset();
    return done;
}

/// Returns false to be called again. Another engine's lock is only ever tried, because its holder
/// may be after this one's.
bool Witness::gather_testimony() {
    Engine& engine = board_.engine();
    Account& account = testimony_->account;
    if (engine.on_application_thread()) {
        if (account.in_call.empty())
            account.in_call = lines::call_and_place(enclosing_mpi_call(), call_site());
    } else if (account.in_call.empty() && Clock::now() < testimony_->deadline) {
        return false;
    }
    for (const auto& each : engine.siblings().subspan(testimony_->engines_heard)) {
        const auto guard = each.get() == &engine ? std::unique_lock<Progress>() : each->try_lock();
        if (each.get() != &engine && !guard) return false;
        each->for_each_onlooker([&](Onlooker& window) { window.testify(account, size()); });
        ++testimony_->engines_heard;
    }
    account.windows[identity()] = describe_epochs();
    account.rank = engine.identity().world_rank;
    account.threaded = engine.config().thread_multiple;
    return true;
}

void Witness::testify(Account& account, int ranks_asked) {
    if (!board_.is_in_use()) return;
    for (Vigil& vigil : vigils_) {
        const auto age = std::chrono::floor<std::chrono::milliseconds>(Clock::now() - vigil.since);
        if (2 * age >= board_.engine().settings().stall && size() <= ranks_asked)
            vigil.explained = true;
        account.waits.push_back(
            {identity(), vigil.cause, vigil.peer == no_rank ? no_rank : world_rank(vigil.peer),
             static_cast<std::uint64_t>(age.count()), lines::call_and_place(vigil.call, vigil.site),
             label_for(vigil.window_name).in_words()});
    }
    if (!vigils_.empty() || account.windows.size() < most_windows_in_account)
        account.windows[identity()] = describe_epochs();
}

Account::Window Witness::describe_epochs() const {
    const auto describe = [](const Epochs::Opening& opening) {
        return lines::call_and_place(name_of(opening.call), opening.site);
    };
    Account::Window part;
    part.barriers = epochs_.barriers();
    if (epochs_.latest().site != CallSite::unknown) part.latest = describe(epochs_.latest());

    std::map<std::tuple<bool, bool, CallSite>, Account::Claim> claims;
    for (int peer = no_rank; peer < size(); ++peer) {
        if (const auto lock = epochs_.lock_on(peer)) {
            const bool exclusive = lock->kind == LockKind::exclusive;
            Account::Claim& claim = claims[{lock->is_queued, exclusive, lock->opening.site}];
            if (claim.targets.empty())
                claim = {!lock->is_queued, exclusive, describe(lock->opening), {}};
            claim.targets.push_back(peer == no_rank ? no_rank : world_rank(peer));
        }
        if (peer != no_rank && epochs_.owes_complete(peer)) part.owed.push_back(world_rank(peer));
    }
    for (auto& [key, claim] : claims) part.claims.push_back(std::move(claim));
    std::ranges::sort(part.owed);
    return part;
}

}  // namespace farside::osc
