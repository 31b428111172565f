#include "opal/system.hpp"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <list>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "opal/error.hpp"
#include "opal/log.hpp"

namespace farside {
namespace {

/// Handlers belong to the process, so guards that overlap share one record, taken by the first:
/// a later guard would mistake a library's handlers for the application's.
class ApplicationHandlers {
public:
    void enter() {
        const std::lock_guard lock(mutex_);
        if (guards_++ > 0) return;
        for (int number = 1; number < NSIG; ++number) {
            struct sigaction action {};
            const bool settable = number != SIGKILL && number != SIGSTOP;
            if (settable && sigaction(number, nullptr, &action) == 0) actions_[number] = action;
        }
    }

    void leave() {
        const std::lock_guard lock(mutex_);
        --guards_;
        for (int number = 1; number < NSIG; ++number) {
            if (const auto& action = actions_[number]) restore(number, *action);
        }
    }

private:
    /// Leaves an unchanged handler alone: setting one that ignores a signal drops a pending one.
    static void restore(int number, const struct sigaction& action) {
        struct sigaction current {};
        sigaction(number, nullptr, &current);
        if (current.sa_handler != action.sa_handler || current.sa_flags != action.sa_flags) {
            sigaction(number, &action, nullptr);
        }
    }

    std::mutex mutex_;
    unsigned guards_ = 0;
    std::array<std::optional<struct sigaction>, NSIG> actions_;
};

constinit ApplicationHandlers application_handlers;

}  // namespace

std::uint64_t random_word() {
    std::uint64_t word = 0;
    while (getrandom(&word, sizeof word, 0) != sizeof word) {
        if (errno != EINTR) {
            fail(Status::unsupported, "cannot make a key: getrandom: ", errno_text(errno));
        }
    }
    return word;
}

// NOLINTBEGIN(concurrency-mt-unsafe): the environment has no safer interface

std::optional<std::string> environment(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr || *value == '\0') return std::nullopt;
    return value;
}

namespace {

/// Removes the variable if `value` is null. setenv() would free the list of variables while other
/// threads walk it, so this switches to a copy. Copies are kept for ever, and used again.
void replace_variable(const char* name, const char* value) {
    static std::mutex mutex;
    static auto& entries = *new std::set<std::string>;
    static auto& lists = *new std::list<std::vector<char*>>;
    const std::lock_guard guard(mutex);
    const std::string prefix = concat(name, "=");
    std::vector<char*> list;
    for (char** entry = environ; entry && *entry; ++entry) {
        if (!std::string_view(*entry).starts_with(prefix)) list.push_back(*entry);
    }
    if (value) list.push_back(const_cast<char*>(entries.insert(prefix + value).first->c_str()));
    list.push_back(nullptr);
    auto kept = std::ranges::find(lists, list);
    if (kept == lists.end()) kept = lists.insert(kept, std::move(list));
    std::atomic_ref(environ).store(kept->data());
}

}  // namespace

TemporaryVariable::TemporaryVariable(const char* name, const char* value) : name_(name) {
    if (const char* earlier = std::getenv(name)) earlier_ = earlier;
    replace_variable(name, value);
}

TemporaryVariable::~TemporaryVariable() {
    attempt([&] { replace_variable(name_, earlier_ ? earlier_->c_str() : nullptr); });
}

// NOLINTEND(concurrency-mt-unsafe)

Descriptor::Descriptor(int number) noexcept : number_(number) {
    if (number < 0 || number > STDERR_FILENO) return;
    number_ = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(number);
}

Descriptor::~Descriptor() {
    if (number_ >= 0) close(number_);
}

SignalBlock::SignalBlock() noexcept {
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT}) {
        sigdelset(&signals, fault);
    }
    pthread_sigmask(SIG_SETMASK, &signals, &earlier_);
}

SignalBlock::~SignalBlock() { pthread_sigmask(SIG_SETMASK, &earlier_, nullptr); }

struct SignalGuard::Saved {
    SignalBlock block;  ///< ends last, so that what arrived meanwhile finds the right handlers
    stack_t stack;
    std::vector<int> placeholders;
};

SignalGuard::SignalGuard() : saved_(std::make_unique<Saved>()) {
    sigaltstack(nullptr, &saved_->stack);
    // Reading and writing such a descriptor fail as they do for a closed one.
    for (int number = 0; number <= STDERR_FILENO; ++number) {
        if (fcntl(number, F_GETFD) < 0)
            saved_->placeholders.push_back(open("/", O_PATH | O_CLOEXEC));
    }
    application_handlers.enter();
}

SignalGuard::~SignalGuard() {
    application_handlers.leave();
    sigaltstack(&saved_->stack, nullptr);
    for (const int number : saved_->placeholders) close(number);
}

}  // namespace farside
