#include "pmpi/front/environment.hpp"

#include <algorithm>
#include <cstdlib>

#include "mca/parameter.hpp"
#include "mca/settings.hpp"
#include "pmpi/open_mpi.hpp"

namespace farside::pmpi {
namespace {

constexpr const char* path_variable = "OMPI_MCA_mca_base_component_path";

void set(std::string_view parameter, const std::string& value) {
    setenv(concat("OMPI_MCA_", parameter).c_str(), value.c_str(), 1);
}

/// `list` without spaces, and with names that this Open MPI has. In place of a BTL of ours that it
/// can't use, its sends get shared memory and TCP.
std::string btl_list_for_sends(std::string_view list, bool carries_our_btls) {
    const bool excludes = list.starts_with('^');
    std::vector<std::string> names;
    const auto add = [&](const std::string& name) {
        if (std::ranges::count(names, name) == 0) names.push_back(name);
    };
    for (const std::string& name : mca::parse_list(lower_case(list.substr(excludes ? 1 : 0)))) {
        const bool is_ours = name == "verbs" || name == "uct" || name == "ofi";
        if (is_ours && !excludes && !carries_our_btls) {
            for (const char* stock : {"self", "vader", "tcp"}) add(stock);
        } else {
            add(name == "sm" && !excludes ? "vader" : name);  // which Open MPI 5 takes too
        }
    }
    std::string result;
    for (const std::string& name : names) result += concat(result.empty() ? "" : ",", name);
    return concat(excludes ? "^" : "", result);
}

}  // namespace

void pass_settings_to_open_mpi(bool carries_our_btls) {
    for (const auto& [name, value] : mca::environment_settings()) {
        if (!std::getenv(concat("OMPI_MCA_", name).c_str())) set(name, value);
    }
    const std::string list = mca::user_setting("btl").value_or("");
    // In the environment, a file's value would outrank that of a file given to --tune or --am.
    const bool is_tuned = std::getenv("OMPI_MCA_mca_base_envar_file_prefix") ||
                          std::getenv("OMPI_MCA_mca_base_param_file_prefix");
    if (list.empty() || (is_tuned && !mca::file_of_setting("btl").empty())) return;
    set("btl", btl_list_for_sends(list, carries_our_btls));
    if (!carries_our_btls) mca::set_parameter("btl", list);
}

void admit_components(const Installation& installation, const mca::FileSettings& files) {
    setenv(path_variable, open_mpi::component_path(installation.components(), files).c_str(), 1);
    if (const auto list = open_mpi::osc_with_farside(files)) set("osc", *list);
}

void bar_components(const Installation& installation) {
    const auto without = [](const char* variable, char separator, const std::string& unwanted) {
        const char* list = std::getenv(variable);
        std::string rest;
        for (const std::string_view item : split(list ? list : "", separator)) {
            if (item != unwanted) rest.append(rest.empty() ? 0 : 1, separator).append(item);
        }
        rest.empty() ? unsetenv(variable) : setenv(variable, rest.c_str(), 1);
    };
    without(path_variable, ':', installation.components());
    without("OMPI_MCA_osc", ',', "farside");
}

}  // namespace farside::pmpi
