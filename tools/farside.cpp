// Runs a command with Farside's components on Open MPI's path. It sets MCA variables only, since
// mpirun forwards no others to the other nodes.

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <vector>

#include "mca/parameter_files.hpp"
#include "opal/text.hpp"

namespace farside::tools {
namespace {

constexpr std::string_view usage = R"(Usage: farside COMMAND [ARGUMENT]...
   or: farside --env

Runs COMMAND (mpirun, srun, ompi_info, an MPI program) so that Farside serves
its one-sided communication:

  farside mpirun -np 2 ./app
  farside mpirun -np 2 --mca btl self,verbs ./app

  --env       print the setting as export lines, for a shell to evaluate
  --help      print this help
  --version   print the version

Exit status: that of COMMAND; 125 if farside itself fails, 126 if COMMAND cannot
be run, 127 if it is not found.
)";

// As env(1) has them.
constexpr int own_failure = 125;
constexpr int cannot_run = 126;
constexpr int not_found = 127;

struct Variable {
    std::string name;
    std::string value;
};

std::optional<std::string> real_path(const std::string& path) {
    std::error_code error;
    const std::string real = std::filesystem::canonical(path, error);
    return error ? std::nullopt : std::optional(real);
}

/// Found from this program's own place, so that an installation may be moved.
std::string component_folder() {
    const auto program = real_path("/proc/self/exe");
    if (!program) throw std::runtime_error("cannot find where it is installed: /proc is missing");
    const std::string here = program->substr(0, program->rfind('/') + 1);

    const bool in_build_tree = real_path(here + ".libs/libfarside.so").has_value();
    const std::string expected = here + (in_build_tree ? ".libs" : FARSIDE_BIN_TO_COMPONENTS);
    const auto folder = real_path(expected);
    if (!folder) {
        throw std::runtime_error(concat("its components are not in ", expected,
                                        ". Install Farside again, or move all of it together."));
    }
    if (folder->find(':') != std::string::npos) {
        throw std::runtime_error(concat("Open MPI cannot search ", *folder,
                                        ", whose name has a colon. Install Farside elsewhere."));
    }
    return *folder;
}

/// Empty if the environment doesn't set the parameter.
std::string from_environment(std::string_view parameter) {
    const char* value = std::getenv(concat("OMPI_MCA_", parameter).c_str());
    return value ? value : "";
}

/// The path that Open MPI would search without us, if it is not the default one.
std::string configured_path(const mca::FileSettings& files) {
    const auto names = {"mca_base_component_path", "mca_component_path"};
    for (const char* name : names) {
        if (std::string path = from_environment(name); !path.empty()) return path;
    }
    for (const char* name : names) {
        if (const auto found = files.find(name); found != files.end()) return found->second.value;
    }
    return {};
}

/// Ours come first, because the first file of a name wins. Open MPI expands the capitalised words
/// itself, on each node, and ignores everything after a folder that doesn't exist.
std::string component_path(const mca::FileSettings& files) {
    const std::string ours = component_folder();
    const std::string configured = configured_path(files);
    std::vector<std::string_view> folders = split(configured, ':');
    if (folders.empty()) folders = {"SYSTEM_DEFAULT", "USER_DEFAULT"};
    if (std::find(folders.begin(), folders.end(), "SYSTEM_DEFAULT") == folders.end()) {
        const auto is_missing = [](std::string_view folder) {
            return !folder.starts_with('~') && !real_path(std::string(folder));
        };
        folders.emplace(std::find_if(folders.begin(), folders.end(), is_missing), "SYSTEM_DEFAULT");
    }

    std::string path = ours;
    for (const std::string_view folder : folders) {
        if (folder != ours) path += concat(":", folder);
    }
    return path;
}

/// The installation's file doesn't count: distributions set `osc` there for everyone.
std::optional<std::string> osc_setting(const mca::FileSettings& files) {
    if (std::string chosen = from_environment("osc"); !chosen.empty()) return chosen;
    const auto found = files.find("osc");
    const bool in_own_file =
        found != files.end() && !found->second.site_wide && !found->second.value.empty();
    if (in_own_file) return std::nullopt;
    return "farside";
}

std::vector<Variable> variables() {
    const mca::FileSettings files = mca::read_parameter_files(FARSIDE_OPENMPI_SYSCONFDIR);
    std::vector<Variable> all{{"OMPI_MCA_mca_base_component_path", component_path(files)}};
    if (const auto osc = osc_setting(files)) all.push_back({"OMPI_MCA_osc", *osc});
    return all;
}

std::string shell_quoted(std::string_view text) {
    std::string quoted = "'";
    for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
    return quoted + "'";
}

std::string export_lines() {
    std::string lines;
    for (const auto& [name, value] : variables()) {
        lines += concat("export ", name, "=", shell_quoted(value), "\n");
    }
    return lines;
}

void print(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout)) {
        throw std::runtime_error(concat("cannot write its output: ", std::strerror(errno)));
    }
}

[[noreturn]] void reject(std::string_view mistake) {
    throw std::runtime_error(concat(mistake, ". Try \"farside --help\"."));
}

std::string answer_to(std::string_view option) {
    if (option == "--env") return export_lines();
    if (option == "--help" || option == "-h") return std::string(usage);
    if (option == "--version") return "farside " PACKAGE_VERSION "\n";
    reject(concat("unknown option ", option, "; a command's options go after its name"));
}

/// Returns only if the command can't be started.
int run(char** command) {
    if (!*command) reject("no command to run");
    for (const auto& [name, value] : variables()) setenv(name.c_str(), value.c_str(), 1);
    execvp(*command, command);
    const int error = errno;
    std::fprintf(stderr, "farside: cannot run \"%s\": %s\n", *command, std::strerror(error));
    return error == ENOENT ? not_found : cannot_run;
}

int dispatch(char** arguments) {
    const std::string_view first = *arguments ? *arguments : "";
    if (first == "--") return run(arguments + 1);
    if (!first.starts_with('-')) return run(arguments);
    const std::string answer = answer_to(first);
    if (arguments[1]) reject(concat(first, " takes no arguments"));
    print(answer);
    return EXIT_SUCCESS;
}

}  // namespace
}  // namespace farside::tools

int main(int count, char** arguments) {
    try {
        return farside::tools::dispatch(arguments + std::min(count, 1));
    } catch (const std::exception& error) {
        std::fprintf(stderr, "farside: %s\n", error.what());
        return farside::tools::own_failure;
    }
}
