#include "openmpi/parameters.hpp"

#include <algorithm>
#include <exception>
#include <optional>

#include "mca/settings.hpp"
#include "opal/log.hpp"
#include "opal/text.hpp"
#include "openmpi/variables.h"

namespace farside::openmpi {
namespace {

using Setting = std::optional<std::string>;

constexpr std::string_view other_file = "a parameter file";

void store_setting(const char* text, void* setting) noexcept {
    *static_cast<Setting*>(setting) = text;
}

Setting openmpi_setting(const char* framework, const char* component, const char* name) {
    Setting setting;
    farside_variable_read(framework, component, name, store_setting, &setting);
    return setting;
}

/// Hands them to libfarside on the first call.
const mca::FileSettings& usual_files() {
    static const mca::FileSettings files = [] {
        mca::FileSettings all = mca::read_parameter_files(FARSIDE_OPENMPI_SYSCONFDIR);
        mca::FileSettings fresh = all;
        // Another component may have adopted a stronger value.
        std::erase_if(fresh, [](const auto& entry) {
            return mca::file_of_setting(entry.first) == other_file;
        });
        mca::add_file_settings(fresh);
        return all;
    }();
    return files;
}

/// Open MPI may have it from a file that only it reads, such as one given to --tune. A value from
/// one of the usual files keeps that file's rank.
void adopt(std::string_view name, const Setting& setting) {
    if (!setting) return;
    const std::string value(mca::bare_value(*setting));
    const auto usual = usual_files().find(name);
    if (usual == usual_files().end() || usual->second.value != value)
        mca::add_file_settings({{std::string(name), {value, std::string(other_file)}}});
}

/// Open MPI doesn't read Farside's site file, but it alone knows the levels' names.
int verbosity_of(const char* framework) {
    const Setting text = mca::user_setting(concat(framework, "_base_verbose"));
    const auto level = mca::parse_number(text.value_or(""));
    return level ? static_cast<int>(std::min<std::uint64_t>(*level, 100))
                 : farside_variable_verbosity(framework);
}

/// Removes the first word of `name`, and its underscore.
std::string take_word(std::string_view& name) {
    std::string word(name.substr(0, name.find('_')));
    name.remove_prefix(std::min(name.size(), word.size() + 1));
    return word;
}

void register_parameter(const mca::Parameter& parameter) {
    std::string_view rest = parameter.name;
    const std::string framework = take_word(rest);
    // libfarside's own parameters, "farside_...", belong to no component.
    const std::string component = framework == "farside" ? "" : take_word(rest);

    Setting setting;
    farside_variable_declare(framework.c_str(), component.empty() ? nullptr : component.c_str(),
                             std::string(rest).c_str(),
                             std::string(parameter.default_value).c_str(),
                             std::string(parameter.help).c_str(), store_setting, &setting);
    adopt(parameter.name, setting);
}

}  // namespace

void register_parameters(mca::Parameters parameters) noexcept try {
    usual_files();
    for (const mca::Parameter* parameter : parameters) register_parameter(*parameter);
} catch (const std::exception& error) {
    warn(error.what());
}

void warn_of_unknown_parameters(std::string_view prefix, mca::Parameters known) noexcept try {
    if (farside_world_rank() == 0) mca::warn_of_unknown_parameters(prefix, known);
} catch (const std::exception& error) {
    warn(error.what());
}

void adopt_openmpi_settings() {
    set_log_identity(concat("rank ", farside_world_rank(), " (", farside_node_name(), ")"));
    set_verbosity(Topic::osc, verbosity_of("osc"));
    set_verbosity(Topic::btl, verbosity_of("btl"));
    adopt("btl", btl_list());
    for (const char* name : {"if_include", "if_exclude"})
        adopt(concat("btl_tcp_", name), openmpi_setting("btl", "tcp", name));
}

std::string btl_list() { return openmpi_setting("btl", nullptr, nullptr).value_or(""); }

}  // namespace farside::openmpi
