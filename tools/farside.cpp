// Runs a command so that Farside's front is preloaded into its processes, on every node.

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <stdexcept>

#include "opal/words.hpp"
#include "pmpi/open_mpi.hpp"
#include "tools/location.hpp"

namespace farside::tools {
namespace {

constexpr std::string_view usage = R"text(Usage: farside COMMAND [ARGUMENT]...
   or: farside [--mca NAME VALUE]... [--require] COMMAND [ARGUMENT]...
   or: farside [--mca NAME VALUE]... [--require] --env[=SHELL]

Runs COMMAND (mpirun, mpiexec, srun, python, an MPI program) so that Farside
serves its one-sided communication, under whichever MPI it uses:

  farside mpiexec -n 64 ./app
  farside --mca btl self,verbs srun ./app

  --mca NAME VALUE  set a parameter; farside-info lists them
  --require         end the job, saying why, if Farside doesn't serve a window
  --env[=SHELL]     print the setting for a shell to evaluate, and run nothing:
                      eval "$(farside --env)"       sh, bash, ksh, zsh
                      eval "`farside --env=csh`"    csh, tcsh
                      farside --env=fish | source   fish
  --help            print this help
  --version         print the version

Exit status: that of COMMAND; 125 if farside itself fails, 126 if COMMAND cannot
be run, 127 if it is not found.
)text";

// As env(1) has them.
constexpr int own_failure = 125;
constexpr int cannot_run = 126;
constexpr int not_found = 127;

constexpr std::string_view setting_prefix = "FARSIDE_MCA_";

using Variables = std::map<std::string, std::string>;

/// Adds `item` to the list in an environment variable, unless it is there.
void add_to_list(Variables& variables, const char* name, char separator, const std::string& item,
                 bool first) {
    const char* value = std::getenv(name);
    const std::string list = value ? value : "";
    const std::string gap(list.empty() ? 0 : 1, separator);
    variables[name] = std::ranges::count(split(list, separator), item) != 0 ? list
                      : first                                               ? item + gap + list
                                                                            : list + gap + item;
}

/// Of two installations in one environment, the inner one wins: it takes the other's file, which
/// has the same name, out of a list of paths.
void replace_in_list(Variables& variables, const char* name, std::string_view separators,
                     const std::filesystem::path& file, std::string_view lead, bool first) {
    const char* value = std::getenv(name);
    std::string list = value ? value : "";
    for (const char separator : separators)
        std::ranges::replace(list, separator, separators.front());
    std::vector<std::string_view> items;
    for (const std::string_view item : split(list, separators.front())) {
        if (base_name(item) != file.filename().native()) {
            items.push_back(item);
        } else if (!items.empty() && items.back() == lead) {
            items.pop_back();
        }
    }
    items.insert(first ? items.begin() : items.end(), {lead, file.native()});
    std::string& joined = variables[name];
    for (const std::string_view item : items) {
        if (!item.empty()) joined.append(joined.empty() ? 0 : 1, separators.front()).append(item);
    }
}

/// Neither LD_PRELOAD nor Open MPI's agent can name a path with a space. Other nodes are then
/// reached only by Hydra, by srun, and by Open MPI 4.1 loading the components.
void add_for_spaces(Variables& variables, const pmpi::Installation& installation) {
    add_to_list(variables, "LD_LIBRARY_PATH", ':', installation.folder, true);
    replace_in_list(variables, "LD_PRELOAD", ": ", installation.front().filename(), "", false);
    if (!installation.has_component()) return;
    const mca::FileSettings files = mca::read_parameter_files(FARSIDE_OPENMPI_SYSCONFDIR);
    variables["OMPI_MCA_mca_base_component_path"] =
        pmpi::open_mpi::component_path(installation.components(), files);
    if (const auto list = pmpi::open_mpi::osc_with_farside(files))
        variables["OMPI_MCA_osc"] = *list;
}

/// `variables` has the settings of the command line.
Variables complete(Variables variables) {
    for (char** entry = environ; *entry; ++entry) {
        const char* equals = std::strchr(*entry, '=');
        if (equals && strncasecmp(*entry, setting_prefix.data(), setting_prefix.size()) == 0) {
            const std::string_view name(*entry + setting_prefix.size(), equals);
            variables.try_emplace(concat("OMPI_", setting_prefix, lower_case(name)), equals + 1);
        }
    }

    const pmpi::Installation installation = find_installation();
    const std::string paths = installation.folder.string() + own_program().string();
    if (paths.find(':') != std::string::npos) {
        throw std::runtime_error(concat("nothing can be loaded from ", installation.folder.string(),
                                        ", whose name has a colon. Install Farside elsewhere."));
    }
    // AddressSanitizer would otherwise refuse to run a program in which it doesn't come first.
    add_to_list(variables, "ASAN_OPTIONS", ':', "verify_asan_link_order=0", true);
    if (paths.find_first_of(" \t\n") != std::string::npos) {
        add_for_spaces(variables, installation);
        return variables;
    }
    // Last, so that a sanitizer or an allocator keeps its place.
    replace_in_list(variables, "LD_PRELOAD", ": ", installation.front(), "", false);
    // Open MPI forwards no LD_PRELOAD. Instead it starts each rank through this program. Where 4.1
    // finds no agent it ends the job with a status of 0, which env turns into a failure.
    replace_in_list(variables, "OMPI_MCA_orte_fork_agent", " ", own_program(), "/usr/bin/env",
                    true);
    replace_in_list(variables, "PRTE_MCA_odls_base_exec_agent", " ", own_program(), "", true);
    return variables;
}

void print(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout)) {
        throw std::runtime_error(concat("cannot write its output: ", std::strerror(errno)));
    }
}

[[noreturn]] void reject(std::string_view mistake) {
    throw std::runtime_error(concat(mistake, ". Try \"farside --help\"."));
}

/// `text` in single quotes, with each letter of `special` between `before` and `after`.
std::string shell_quoted(std::string_view text, std::string_view special, std::string_view before,
                         std::string_view after) {
    std::string quoted = "'";
    for (const char letter : text) {
        const bool is_special = special.find(letter) != std::string_view::npos;
        quoted.append(is_special ? before : "").append(1, letter).append(is_special ? after : "");
    }
    return quoted + "'";
}

std::string export_line(std::string_view shell, const std::string& name, const std::string& value) {
    if (shell == "sh" || shell == "bash" || shell == "ksh" || shell == "zsh")
        return concat("export ", name, "=", shell_quoted(value, "'", "'\\", "'"), "\n");
    if (shell == "fish")
        return concat("set -gx ", name, " ", shell_quoted(value, "'\\", "\\", ""), "\n");
    if (shell != "csh" && shell != "tcsh")
        reject(concat("--env serves sh, csh and fish, not \"", shell, "\""));
    // Backquotes turn line ends into spaces.
    if (value.find('\n') != std::string::npos)
        throw std::runtime_error(concat("csh cannot be given ", name, ", which has a line break."));
    return concat("setenv ", name, " ", shell_quoted(value, "'!", "'\\", "'"), ";\n");
}

std::string export_lines(std::string_view shell, const Variables& settings) {
    std::string lines;
    for (const auto& [name, value] : complete(settings)) lines += export_line(shell, name, value);
    return lines;
}

std::string answer_to(std::string_view option, const Variables& settings) {
    if (option == "--env") return export_lines("sh", settings);
    if (option.starts_with("--env="))
        return export_lines(base_name(option.substr(option.find('=') + 1)), settings);
    if (option == "--help" || option == "-h") return std::string(usage);
    if (option == "--version") return "farside " PACKAGE_VERSION "\n";
    reject(concat("unknown option ", option, "; a command's options go after its name"));
}

/// Takes each leading --mca NAME VALUE and --require from `arguments`.
Variables take_settings(char**& arguments) {
    Variables settings;
    const auto set = [&](std::string_view name, const char* value) {
        for (const char* carrier : {"", "OMPI_"})
            settings[concat(carrier, setting_prefix, name)] = value;
    };
    for (; *arguments; ++arguments) {
        const std::string_view option = *arguments;
        if (option == "--require") {
            set("farside_require", "true");
            continue;
        }
        if (option != "--mca" && option != "-mca") break;
        if (!arguments[1] || !arguments[2]) reject("--mca needs a name and a value");
        const std::string name = lower_case(trim(arguments[1]));
        if (name.empty() ||
            name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos)
            reject(
                concat("\"", arguments[1], "\" is not a parameter's name; write --mca NAME VALUE"));
        set(name, arguments[2]);
        arguments += 2;
    }
    return settings;
}

/// Returns only if the command can't be started.
int run(char** command, const Variables& settings) {
    if (!*command) reject("no command to run");
    for (const auto& [name, value] : complete(settings)) setenv(name.c_str(), value.c_str(), 1);
    execvp(*command, command);
    const int error = errno;
    std::fprintf(stderr, "farside: cannot run \"%s\": %s\n", *command, std::strerror(error));
    return error == ENOENT ? not_found : cannot_run;
}

int dispatch(char** arguments) {
    const Variables settings = take_settings(arguments);
    const std::string_view first = *arguments ? *arguments : "";
    if (first == "--") return run(arguments + 1, settings);
    if (!first.starts_with('-')) return run(arguments, settings);
    const std::string answer = answer_to(first, settings);
    if (arguments[1])
        reject(concat(first, " takes no arguments",
                      first == "--env" ? "; name a shell as in --env=csh" : ""));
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
