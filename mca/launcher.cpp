#include "mca/launcher.hpp"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <map>

#include "mca/parameter.hpp"
#include "mca/settings.hpp"
#include "opal/text.hpp"

namespace farside::mca {
namespace {

constexpr std::array rank_variables{"PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK",
                                    "SLURM_PROCID"};

/// Empty if it can't be read.
std::string process_file(std::uint64_t process, std::string_view name) {
    std::string text;
    std::getline(std::ifstream(concat("/proc/", process, "/", name)), text, '\xFF');
    return text;
}

/// What follows `key` in `text`, where each entry starts and ends with `separator`.
std::optional<std::uint64_t> number_after(const std::string& text, std::string_view key,
                                          char separator) {
    for (const std::string_view entry : split(text, separator)) {
        if (entry.starts_with(key)) return parse_number(trim(entry.substr(key.size())));
    }
    return std::nullopt;
}

std::optional<std::uint64_t> number_in_environment_of(std::uint64_t process,
                                                      std::string_view name) {
    return number_after(process_file(process, "environ"), concat(name, "="), '\0');
}

/// The nearest ancestor that has no rank; 0 if that is unknown.
std::uint64_t launcher_of(std::uint64_t process, std::string_view rank_variable) {
    while (process != 0 && number_in_environment_of(process, rank_variable))
        process = number_after(process_file(process, "status"), "PPid:", '\n').value_or(0);
    return process;
}

const char* own_rank_variable() noexcept {
    for (const char* name : rank_variables) {
        if (std::getenv(name)) return name;
    }
    return nullptr;
}

}  // namespace

void tell_user(const std::string& message) {
    const char* variable = own_rank_variable();
    if (!variable || std::string_view(std::getenv(variable)) == "0") warn_once(message);
}

std::vector<int> neighbours_without_farside(const std::string& mpi_library) {
    const char* variable = own_rank_variable();
    const std::uint64_t launcher = variable ? launcher_of(getpid(), variable) : 0;
    std::error_code error;
    const std::string library = std::filesystem::canonical(mpi_library, error);
    if (launcher == 0 || error) return {};
    const auto job_of = [](std::uint64_t process) {
        const std::string text = process_file(process, "environ");
        const std::size_t start = std::min(text.find("PMIX_NAMESPACE="), text.size());
        return std::string(text.c_str() + start);
    };

    std::map<int, bool> has_farside;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
        const std::optional<std::uint64_t> process = parse_number(entry.path().filename().native());
        const auto rank = process ? number_in_environment_of(*process, variable) : std::nullopt;
        if (!rank || launcher_of(*process, variable) != launcher ||
            job_of(*process) != job_of(getpid()))
            continue;
        const std::string maps = process_file(*process, "maps");
        const auto has = [&](std::string_view name) {
            return maps.find(name) != std::string::npos;
        };
        if (has(library))
            has_farside[static_cast<int>(*rank)] |=
                has("/libfarside-front.so") || has("/mca_osc_farside.so");
    }
    std::vector<int> ranks;
    for (const auto& [rank, has_it] : has_farside) {
        if (!has_it) ranks.push_back(rank);
    }
    return ranks;
}

}  // namespace farside::mca
