#include "openmpi/parameters.hpp"

#include <algorithm>
#include <exception>
#include <optional>
#include <set>

#include "opal/log.hpp"
#include "opal/text.hpp"
#include "openmpi/variables.h"

namespace farside::openmpi {
namespace {

using Setting = std::optional<std::string>;

void store_setting(const char* text, void* setting) noexcept {
    *static_cast<Setting*>(setting) = text;
}

Setting openmpi_setting(const char* framework, const char* component, const char* name) {
    Setting setting;
    farside_variable_read(framework, component, name, store_setting, &setting);
    return setting;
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
    if (setting) mca::set_parameter(parameter.name, *setting);
}

/// True only the first time that any component of this process asks about `prefix`.
bool first_check_of(std::string_view prefix) {
    const std::string mark = concat("checked ", prefix);
    if (mca::user_setting(mark)) return false;
    mca::set_parameter(mark, "yes");
    return true;
}

std::set<std::string> names_in_files() {
    std::set<std::string> names;
    farside_variable_names_in_files(
        [](const char* name, void* set) noexcept {
            static_cast<std::set<std::string>*>(set)->insert(name);
        },
        &names);
    return names;
}

}  // namespace

void register_parameters(mca::Parameters parameters) noexcept try {
    for (const mca::Parameter* parameter : parameters) register_parameter(*parameter);
} catch (const std::exception& error) {
    warn(error.what());
}

void warn_of_unknown_parameters(std::string_view prefix, mca::Parameters known) noexcept try {
    if (farside_world_rank() != 0 || !first_check_of(prefix)) return;
    mca::warn_of_unknown_parameters(prefix, known);

    static const std::set<std::string> file_names = names_in_files();
    for (const std::string& name : file_names) {
        const auto matches = [&](const mca::Parameter* one) { return one->name == name; };
        if (!name.starts_with(prefix) || std::any_of(known.begin(), known.end(), matches)) continue;
        if (mca::user_setting(name)) continue;  // in the environment too, so named above
        warn(concat("ignoring ", name, " in a parameter file: there is no such parameter.",
                    " farside-info lists those there are."));
    }
} catch (const std::exception& error) {
    warn(error.what());
}

void adopt_openmpi_settings() {
    set_log_identity(concat("rank ", farside_world_rank(), " (", farside_node_name(), ")"));
    set_verbosity(Topic::osc, farside_variable_verbosity("osc"));
    set_verbosity(Topic::btl, farside_variable_verbosity("btl"));
    mca::set_parameter("btl", btl_list());
    for (const char* name : {"if_include", "if_exclude"}) {
        if (const Setting setting = openmpi_setting("btl", "tcp", name)) {
            mca::set_parameter(concat("btl_tcp_", name), *setting);
        }
    }
}

std::string btl_list() { return openmpi_setting("btl", nullptr, nullptr).value_or(""); }

}  // namespace farside::openmpi
