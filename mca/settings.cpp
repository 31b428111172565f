#include "mca/settings.hpp"

#include <dlfcn.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <set>

#include "mca/launcher.hpp"
#include "opal/log.hpp"

namespace farside::mca {
namespace {

/// The last is how `farside` has the second reach other nodes: Open MPI forwards only OMPI_*.
constexpr std::array<std::string_view, 3> environment_prefixes{"ompi_mca_", "farside_mca_",
                                                               "ompi_farside_mca_"};

struct Settings {
    std::mutex mutex;
    std::map<std::string, std::string, std::less<>> overrides;
    FileSettings files;
    std::set<std::string> warnings_given;
};

/// Never destroyed: a thread may still read parameters while the process exits.
Settings& settings() {
    static auto* instance = new Settings;
    return *instance;
}

/// Found from this library's place, so that an installation may be moved. A build has none.
FileSettings read_own_site_file() {
    Dl_info library{};
    dladdr(&environment_prefixes, &library);
    std::error_code error;
    const auto folder = std::filesystem::canonical(library.dli_fname, error).parent_path();
    if (error || folder.filename() == ".libs") return {};
    std::vector<std::string> complaints;
    FileSettings found =
        read_site_file((folder / FARSIDE_LIB_TO_SITE_FILE).lexically_normal(), complaints);
    for (const std::string& complaint : complaints) tell_user(complaint);
    return found;
}

/// Never destroyed. The first call may warn, so it must be made without the mutex.
const FileSettings& site_settings() {
    static const auto* instance = new FileSettings(read_own_site_file());
    return *instance;
}

/// Null if no file sets `name`. Needs the mutex.
const FileSetting* in_files(std::string_view name, const FileSettings& site) {
    const auto find = [&](const FileSettings& files) {
        const auto found = files.find(name);
        return found == files.end() ? nullptr : &found->second;
    };
    const FileSetting* ours = find(site);
    const FileSetting* other = find(settings().files);
    return ours && (!other || other->site_wide) ? ours : other;
}

/// Calls `visit(name, value)` for each parameter in the environment, the strongest first.
void for_each_in_environment(auto visit) {
    for (const std::string_view prefix : environment_prefixes) {
        // A name in lower case is the one that Open MPI itself would take.
        for (const bool in_lower_case : {true, false}) {
            for (char** entry = std::atomic_ref(environ).load(); entry && *entry; ++entry) {
                if (strncasecmp(*entry, prefix.data(), prefix.size()) != 0) continue;
                const std::string_view text = *entry + prefix.size();
                const std::string_view name = text.substr(0, text.find('='));
                if (name.size() == text.size() || (name == lower_case(name)) != in_lower_case)
                    continue;
                visit(lower_case(name), text.substr(name.size() + 1));
            }
        }
    }
}

/// Needs the mutex.
std::optional<std::string_view> outside_files(std::string_view name) {
    const auto& overrides = settings().overrides;
    if (const auto found = overrides.find(name); found != overrides.end()) return found->second;
    std::optional<std::string_view> first;
    for_each_in_environment([&](std::string_view candidate, std::string_view value) {
        if (!first && candidate == name) first = value;
    });
    return first;
}

}  // namespace

void warn_once(const std::string& message) {
    const std::lock_guard lock(settings().mutex);
    if (settings().warnings_given.insert(message).second) warn(message);
}

void set_parameter(std::string_view name, std::optional<std::string_view> value) {
    const std::lock_guard lock(settings().mutex);
    if (value) {
        settings().overrides[std::string(name)] = *value;
    } else {
        settings().overrides.erase(std::string(name));
    }
}

void add_file_settings(const FileSettings& files) {
    const std::lock_guard lock(settings().mutex);
    for (const auto& [name, setting] : files) settings().files[name] = setting;
}

std::optional<std::string> user_setting(std::string_view name) {
    const FileSettings& site = site_settings();
    const std::lock_guard lock(settings().mutex);
    if (const auto value = outside_files(name)) return std::string(bare_value(*value));
    const FileSetting* found = in_files(name, site);
    return found ? std::optional(found->value) : std::nullopt;
}

std::map<std::string, std::string> environment_settings() {
    std::map<std::string, std::string> all;
    for_each_in_environment([&](const std::string& name, std::string_view value) {
        all.try_emplace(name, bare_value(value));
    });
    return all;
}

std::string file_of_setting(std::string_view name) {
    const FileSettings& site = site_settings();
    const std::lock_guard lock(settings().mutex);
    const FileSetting* found = in_files(name, site);
    return !found || outside_files(name) ? "" : found->file;
}

void warn_of_unknown_parameters(std::string_view prefix, Parameters known) {
    std::map<std::string, std::string> places;
    for_each_in_environment([&](const std::string& name, std::string_view) { places[name]; });
    {
        const std::lock_guard lock(settings().mutex);
        for (const auto& [name, setting] : settings().files)
            places.try_emplace(name, " in " + setting.file);
    }
    for (const auto& [name, setting] : site_settings())
        places.try_emplace(name, " in " + setting.file);
    for (const auto& [name, place] : places) {
        if (!name.starts_with(prefix) || std::ranges::count(known, name, &Parameter::name) != 0)
            continue;
        warn_once(concat("ignoring ", name, place,
                         ": there is no such parameter. farside-info lists those there are."));
    }
}

}  // namespace farside::mca
