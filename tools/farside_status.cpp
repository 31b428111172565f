// farside-status: prints what the ranks of a running job hold and wait for.

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

#include "opal/error.hpp"
#include "opal/status_socket.hpp"
#include "opal/system.hpp"

namespace farside {
namespace {

constexpr std::string_view usage = R"(Usage: farside-status PID

Prints what the ranks of that process's windows hold and wait for, and their last calls.
PID is a rank of yours on this node, or the launcher that started one. The job goes on.
)";

std::optional<pid_t> as_process(std::string_view text) {
    pid_t process = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), process);
    if (error != std::errc() || end != text.end() || process <= 0) return std::nullopt;
    return process;
}

/// The process and its descendants, the nearest first.
std::vector<pid_t> family_of(pid_t ancestor) {
    std::multimap<pid_t, pid_t> children;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
        const std::optional<pid_t> process = as_process(entry.path().filename().native());
        std::string line;
        if (!process || !std::getline(std::ifstream(entry.path() / "stat"), line, '\0')) continue;
        char state = 0;
        pid_t parent = 0;
        if (std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent)
            children.emplace(parent, *process);
    }
    std::vector family{ancestor};
    for (std::size_t next = 0; next < family.size(); ++next) {
        while (const auto child = children.extract(family[next])) family.push_back(child.mapped());
    }
    return family;
}

/// Closed unless that very process listens, as this user. Anybody could have taken the name.
Descriptor connect_to(pid_t process) {
    const timeval limit{15, 0};
    const status_socket::Address address(process);
    Descriptor server(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
        setsockopt(server.get(), SOL_SOCKET, option, &limit, sizeof limit);
    if (connect(server.get(), address.get(), address.size()) != 0 ||
        status_socket::own_users_peer(server.get()) != process)
        return {};
    return server;
}

std::string read_status(const Descriptor& server, pid_t process) {
    std::string text;
    std::array<char, 4096> piece{};
    for (ssize_t size = 0; (size = read(server.get(), piece.data(), piece.size())) > 0;)
        text.append(piece.data(), size);
    if (!text.ends_with('\0'))
        fail(Status::unreachable, "process ", process, " did not answer. Is it stopped?");
    text.pop_back();
    return text;
}

std::string status_of(pid_t wanted) {
    struct stat folder {};
    if (stat(concat("/proc/", wanted).c_str(), &folder) != 0)
        fail(Status::bad_argument, "there is no process ", wanted, " on this node.");
    if (folder.st_uid != geteuid())
        fail(Status::bad_argument, "process ", wanted, " is another user's.");
    for (const pid_t process : family_of(wanted)) {
        if (const Descriptor server = connect_to(process)) return read_status(server, process);
    }
    fail(Status::unreachable, "neither process ", wanted,
         " nor one that it started has made a window under Farside,\n"
         "  or else osc_farside_stall_seconds is 0 there.");
}

}  // namespace
}  // namespace farside

int main(int count, char** arguments) try {
    using namespace farside;
    const std::string_view argument = count == 2 ? arguments[1] : "";
    if (argument == "-h" || argument == "--help") return std::cout << usage << std::flush ? 0 : 1;
    const std::optional<pid_t> process = as_process(argument);
    if (!process) {
        std::cerr << usage;
        return 2;
    }
    return std::cout << status_of(*process) << std::flush ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << "farside-status: " << error.what() << '\n';
    return 1;
}
