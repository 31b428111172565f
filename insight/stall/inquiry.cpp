// How a StallDetector asks the other ranks for their status, and passes on their answers.

#include <algorithm>
#include <bitset>

#include "insight/stall/poll_tracker.hpp"
#include "insight/stall/stall_detector.hpp"
#include "opal/log.hpp"

namespace farside::insight {
namespace {

using Contact = osc::WindowState::Contact;

constexpr std::chrono::seconds time_to_answer{3};

/// The last byte of a message.
enum class Subject : std::uint8_t { question, answer };

Bytes message_of(Subject subject, const auto& body) {
    Bytes bytes = codec::encode(body);
    bytes.push_back(static_cast<std::byte>(subject));
    return bytes;
}

/// Whether two of a block's ranks are parent and child in a binomial tree. They are a power of two
/// apart, so the barrier in MPI_Win_free would connect them anyway.
bool are_adjacent(int one, int other) noexcept {
    const auto [parent, child] = std::minmax(one, other);
    return parent != child &&
           (static_cast<unsigned>(child) & (child - 1U)) == static_cast<unsigned>(parent);
}

}  // namespace

struct StallDetector::Question {
    int inquirer;
    Purpose purpose;
    std::uint64_t serial;
    std::bitset<most_ranks_asked> asked;  ///< of the inquirer's block, on the way here
};

struct StallDetector::Answer {
    int inquirer;
    int rank;
    std::vector<int> asked;
    RankStatus status;
    FARSIDE_FIELDS(inquirer, rank, asked, status)
};

void StallDetector::inquire(Purpose purpose, const osc::LongWait* wait) {
    inquiry_ = {purpose, wait, Clock::now() + time_to_answer, {}, {}};
    owe_status_to(rank(), purpose);
    for (const int peer : pass_on({rank(), purpose, ++inquiries_, {}}, wait ? wait->rank : no_rank))
        inquiry_->asked.insert(peer);
}

void StallDetector::announce(Purpose purpose) {
    pass_on({rank(), purpose, ++inquiries_, {}}, no_rank);
}

/// Returns whom it has asked: `also`, and those of the block that are connected and may not have
/// been.
std::vector<int> StallDetector::pass_on(Question question, int also) {
    const int first = question.inquirer / most_ranks_asked * most_ranks_asked;
    const int end = std::min(size(), first + most_ranks_asked);
    std::vector<int> peers;
    if (also != no_rank && (also < first || also >= end)) peers.push_back(also);
    for (int peer = first; peer < end; ++peer) {
        const bool may_connect =
            question.purpose != Purpose::wait && are_adjacent(rank() - first, peer - first);
        if (question.asked[peer - first] ||
            (window_.contact(peer) == Contact::none && !may_connect))
            continue;
        question.asked.set(peer - first);
        if (peer != rank()) peers.push_back(peer);
    }
    for (const int peer : peers) {
        try {
            window_.send(peer, message_of(Subject::question, question));
            if (question.inquirer == rank()) window_.ping(peer);
        } catch (const Error&) {
            continue;  // it will count as silent
        }
    }
    return peers;
}

void StallDetector::on_message(int peer, ByteView bytes) {
    if (bytes.empty()) return;
    const ByteView body = bytes.first(bytes.size() - 1);
    static_cast<Subject>(bytes.back()) == Subject::question
        ? on_question(peer, codec::decode<Question>(body))
        : on_answer(codec::decode<Answer>(body));
}

void StallDetector::on_question(int peer, const Question& question) {
    if (question.inquirer < 0 || question.inquirer >= size() || question.inquirer == rank()) return;
    Relay& relay = relays_[question.inquirer];
    if (question.serial <= relay.serial) return;
    relay = {question.serial, peer, pass_on(question, no_rank)};
    const Purpose purpose = question.purpose;
    if (purpose == Purpose::explained) return PollTracker::of_process().note_explained();
    if (purpose == Purpose::end) {
        if (const auto on_end = on_end_.load()) on_end();
        return;
    }
    // Of two ranks with the same question, the lower speaks.
    if (purpose == Purpose::wait && question.inquirer < rank() && inquiry_ &&
        inquiry_->purpose == purpose)
        inquiry_.reset();
    if (purpose == Purpose::comparison &&
        inspector().member(question.inquirer).world_rank < inspector().member(rank()).world_rank)
        PollTracker::of_process().give_way(patience_ + time_to_answer);
    owe_status_to(question.inquirer, purpose);
}

void StallDetector::answer(int asker, const RankStatus& status) {
    on_answer({asker, rank(), relays_[asker].asked, status});
}

void StallDetector::on_answer(Answer answer) {
    if (answer.inquirer != rank()) {
        if (const auto relay = relays_.find(answer.inquirer); relay != relays_.end())
            window_.send(relay->second.towards, message_of(Subject::answer, answer));
    } else if (inquiry_) {
        inquiry_->statuses[answer.rank] = std::move(answer.status);
        for (const int peer : answer.asked) {
            if (peer >= 0 && peer < size() && peer != rank()) inquiry_->asked.insert(peer);
        }
    }
}

void StallDetector::conclude_if_due() {
    const auto has_left = [&](int peer) { return window_.contact(peer) == Contact::has_left; };
    std::map<int, RankStatus>& statuses = inquiry_->statuses;
    const auto has_answered = [&](int peer) { return statuses.contains(peer) || has_left(peer); };
    if (!statuses.contains(rank()) ||
        (Clock::now() < inquiry_->deadline && !std::ranges::all_of(inquiry_->asked, has_answered)))
        return;

    InquiryResult result{{std::move(statuses[rank()])}, {}, {}};
    for (const int peer : inquiry_->asked) {
        if (statuses.contains(peer)) {
            result.statuses.push_back(std::move(statuses[peer]));
        } else {
            (has_left(peer) ? result.left : result.silent)
                .push_back(window_.inspector().member(peer).world_rank);
        }
    }
    const Purpose purpose = inquiry_->purpose;
    inquiry_.reset();
    if (purpose == Purpose::comparison) return compare(result);
    if (purpose == Purpose::wait)
        return warn(
            explain_stall(result, std::chrono::floor<std::chrono::milliseconds>(patience_) / 2));
    if (status_wanted_) status_wanted_->set_value(std::move(result));
    status_wanted_.reset();
}

}  // namespace farside::insight
