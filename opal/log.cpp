#include "opal/log.hpp"

#include <strings.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <mutex>

namespace farside {
namespace {

std::atomic<int>& level_of(Topic topic) noexcept {
    static std::array<std::atomic<int>, 2> levels{
        verbosity_in(std::getenv("OMPI_MCA_btl_base_verbose")),
        verbosity_in(std::getenv("OMPI_MCA_osc_base_verbose"))};
    return levels[static_cast<std::size_t>(topic)];
}

struct Identity {
    std::mutex mutex;
    std::string prefix;
};

/// Never destroyed: a thread may still log while the process exits.
Identity& identity() {
    static auto* instance = new Identity;
    return *instance;
}

void write_to_standard_error(std::string_view text) noexcept {
    const int saved_errno = errno;
    while (!text.empty()) {
        const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) break;
        text.remove_prefix(static_cast<std::size_t>(written));
    }
    errno = saved_errno;
}

}  // namespace

int verbosity_in(const char* setting) noexcept {
    if (!setting) return 0;
    for (const char* quiet : {"none", "error", "false", "no", "off"}) {
        if (strcasecmp(setting, quiet) == 0) return 0;
    }
    if (std::isalpha(static_cast<unsigned char>(*setting))) return 1;
    return std::strtol(setting, nullptr, 0) > 0 ? 1 : 0;
}

void set_verbosity(Topic topic, int level) noexcept {
    level_of(topic).store(level, std::memory_order_relaxed);
}

bool is_verbose(Topic topic) noexcept {
    return level_of(topic).load(std::memory_order_relaxed) > 0;
}

void set_log_identity(std::string_view name) {
    const std::lock_guard lock(identity().mutex);
    identity().prefix = name.empty() ? "" : concat(name, ": ");
}

void warn(std::string_view message) noexcept {
    while (message.ends_with('\n')) message.remove_suffix(1);
    try {
        std::string text = "farside: ";
        for (const char letter : message) {
            text += letter;
            if (letter == '\n') text += "  ";
        }
        write_to_standard_error(text + '\n');
    } catch (const std::bad_alloc&) {
        write_to_standard_error(message);
        write_to_standard_error("\n");
    }
}

void write_explanation(Topic topic, std::string_view message) noexcept {
    try {
        const std::lock_guard lock(identity().mutex);
        warn(concat(identity().prefix, topic == Topic::btl ? "btl: " : "osc: ", message));
    } catch (const std::exception&) {
        warn(message);
    }
}

}  // namespace farside
