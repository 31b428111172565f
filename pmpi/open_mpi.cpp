#include "pmpi/open_mpi.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "opal/text.hpp"

namespace farside::pmpi::open_mpi {
namespace {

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

}  // namespace

/// Ours come first, because the first file of a name wins. Open MPI expands the capitalised words
/// itself, and ignores everything after a folder that doesn't exist.
std::string component_path(const std::string& ours, const mca::FileSettings& files) {
    const std::string configured = configured_path(files);
    std::vector<std::string_view> folders = split(configured, ':');
    if (folders.empty()) folders = {"SYSTEM_DEFAULT", "USER_DEFAULT"};
    if (std::ranges::count(folders, "SYSTEM_DEFAULT") == 0) {
        const auto is_missing = [](std::string_view folder) {
            std::error_code error;
            return !folder.starts_with('~') && !std::filesystem::exists(folder, error);
        };
        folders.emplace(std::ranges::find_if(folders, is_missing), "SYSTEM_DEFAULT");
    }

    std::string path = ours;
    for (const std::string_view folder : folders) {
        if (folder != ours) path += concat(":", folder);
    }
    return path;
}

std::optional<std::string> osc_choice(const mca::FileSettings& files) {
    if (std::string chosen = from_environment("osc"); !chosen.empty()) return chosen;
    const auto found = files.find("osc");
    if (found == files.end() || found->second.site_wide || found->second.value.empty())
        return std::nullopt;
    return found->second.value;
}

std::optional<std::string> osc_with_farside(const mca::FileSettings& files) {
    const auto found = files.find("osc");
    if (osc_choice(files) || found == files.end()) return std::nullopt;
    const std::string_view list = trim(found->second.value);
    if (list.empty() || list.starts_with('^')) return std::nullopt;
    return concat("farside,", list);
}

}  // namespace farside::pmpi::open_mpi
