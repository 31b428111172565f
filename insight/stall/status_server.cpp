#include "insight/stall/status_server.hpp"

#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <cerrno>

#include "opal/log.hpp"
#include "opal/status_socket.hpp"

namespace farside::insight {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto time_for_the_lock = 2s;
constexpr auto time_for_answers = 6s;
constexpr std::size_t most_windows_asked = 16;

void send_all(int socket, std::string_view text) noexcept {
    const timeval limit{2, 0};
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    for (ssize_t sent = 0; !text.empty(); text.remove_prefix(sent)) {
        sent = send(socket, text.data(), text.size(), MSG_NOSIGNAL);
        if (sent <= 0) return;
    }
}

/// Adds the ranks that `all` doesn't have yet.
void merge(InquiryResult& all, InquiryResult more) {
    std::set<int> known(all.left.begin(), all.left.end());
    known.insert(all.silent.begin(), all.silent.end());
    for (const RankStatus& status : all.statuses) known.insert(status.rank);
    const auto is_new = [&](int rank) { return !known.contains(rank); };
    for (RankStatus& status : more.statuses) {
        if (is_new(status.rank)) all.statuses.push_back(std::move(status));
    }
    std::ranges::copy_if(more.left, std::back_inserter(all.left), is_new);
    std::ranges::copy_if(more.silent, std::back_inserter(all.silent), is_new);
}

}  // namespace

StatusServer::StatusServer(WindowSet& windows) : windows_(windows) {
    try {
        listen();
    } catch (const std::exception& error) {
        listener_ = {};
        explain(Topic::osc, "farside-status won't reach this process: ", error.what());
    }
}

void StatusServer::listen() {
    constexpr int backlog = 8;
    const status_socket::Address address(getpid());
    listener_ = Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!listener_ || bind(listener_.get(), address.get(), address.size()) != 0 ||
        ::listen(listener_.get(), backlog) != 0)
        fail(Status::unsupported, errno_text(errno));
    const SignalBlock block;
    thread_ = std::thread([this] { serve(); });
}

StatusServer::~StatusServer() {
    if (!thread_.joinable()) return;
    stopping_ = true;
    shutdown(listener_.get(), SHUT_RDWR);
    thread_.join();
}

void StatusServer::serve() noexcept {
    pthread_setname_np(pthread_self(), "farside-status");
    // A thread that sleeps in accept() keeps the lowest free descriptor from the program.
    for (pollfd watched{listener_.get(), POLLIN, 0};;) {
        if (poll(&watched, 1, -1) < 0 && errno == EINTR) continue;
        if (stopping_ || watched.revents != POLLIN) return;
        const Descriptor client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
        if (client && status_socket::own_users_peer(client.get())) {
            attempt([&] { send_all(client.get(), status() + '\0'); });
        } else {
            std::this_thread::sleep_for(50ms);  // so that no stranger can keep this thread busy
        }
    }
}

/// Visits the largest window, and others that have further ranks. Returns false if the program
/// never let go of the engine's lock.
bool StatusServer::visit_enough_windows(const std::function<void(StallDetector&)>& visit) {
    std::set<int> ranks;
    std::set<const osc::WindowState*> done;
    std::size_t visits = 0;
    const auto look_at = [&](osc::StallMonitor& monitor) {
        auto& detector = static_cast<StallDetector&>(monitor);
        const osc::Inspector& window = detector.inspector();
        const std::size_t before = ranks.size();
        for (int rank = 0; rank < window.size(); ++rank)
            ranks.insert(window.member(rank).world_rank);
        if (ranks.size() != before && visits++ < most_windows_asked) visit(detector);
    };
    for (const auto deadline = Clock::now() + time_for_the_lock; Clock::now() < deadline;
         std::this_thread::sleep_for(20us)) {
        const std::lock_guard guard(windows_.mutex);
        std::vector<osc::WindowState*> rest;
        std::ranges::copy_if(windows_.windows, std::back_inserter(rest),
                             [&](const auto* window) { return !done.contains(window); });
        std::ranges::sort(rest, std::greater(),
                          [](const auto* window) { return window->inspector().size(); });
        if (std::ranges::all_of(rest, [&](osc::WindowState* window) {
                return window->try_visit(look_at) && done.insert(window).second;
            }))
            return true;
    }
    return false;
}

std::string StatusServer::status() {
    std::vector<std::future<InquiryResult>> answers;
    bool is_complete = visit_enough_windows(
        [&](StallDetector& detector) { answers.push_back(detector.ask_for_status()); });
    if (is_complete && answers.empty()) return "This process has no window now.\n";

    InquiryResult all;
    const auto deadline = Clock::now() + time_for_answers;
    for (std::future<InquiryResult>& answer : answers) {
        try {
            if (answer.wait_until(deadline) == std::future_status::ready) {
                merge(all, answer.get());
            } else {
                is_complete = false;
            }
        } catch (const std::future_error&) {
            is_complete = false;  // the window is gone
        }
    }
    const std::string text =
        describe_ranks(all) +
        (is_complete ? ""
                     : "\nSome ranks could not be asked: this one is busy, has no progress thread, "
                       "or has just freed a window.");
    return text.substr(1) + "\n";
}

void StatusServer::announce_end() {
    visit_enough_windows([](StallDetector& detector) { detector.announce_end(); });
}

}  // namespace farside::insight
