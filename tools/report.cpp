#include "tools/report.hpp"

#include <algorithm>
#include <array>

#include "mca/selection.hpp"
#include "mca/settings.hpp"
#include "mpi/parameters.hpp"
#include "tools/location.hpp"

namespace farside::tools {
namespace {

/// `text` as indented lines that fit a terminal.
std::string paragraph(std::size_t indent, std::string_view text) {
    constexpr std::size_t width = 80;
    std::string lines;
    for (const std::string_view given : split(text, '\n')) {
        std::string line;
        for (const std::string_view word : split(given, ' ')) {
            if (!line.empty() && line.size() + 1 + word.size() > width) {
                lines += std::exchange(line, {}) + '\n';
            }
            line += concat(line.empty() ? std::string(indent, ' ') : " ", word);
        }
        lines += line + '\n';
    }
    return lines;
}

std::string size_text(std::size_t size) {
    if (size == 1) return "1 byte";
    constexpr std::array units{"bytes", "KiB", "MiB", "GiB"};
    std::size_t unit = 0;
    for (; unit + 1 < units.size() && size != 0 && size % 1024 == 0; ++unit) size /= 1024;
    return concat(size, " ", units[unit]);
}

std::string limit_text(std::size_t limit) {
    constexpr std::size_t beyond_any_memory = std::size_t{1} << 56U;
    return limit >= beyond_any_memory ? "of any size" : "up to " + size_text(limit);
}

const char* rdma_text(btl::Rdma rdma) {
    switch (rdma) {
        case btl::Rdma::none: return "none";
        case btl::Rdma::software: return "software";
        case btl::Rdma::hardware: return "hardware";
    }
    return "unknown";
}

std::string device_report(const btl::Device& device) {
    const btl::Capabilities& can = device.capabilities;
    std::string text =
        concat("    device ", device.name, can.node_local ? " (this node only)\n" : "\n",
               "      messages: ", can.max_message ? limit_text(can.max_message) : "none",
               "\n      put: ", rdma_text(can.put), ", get: ", rdma_text(can.get),
               ", atomics: ", rdma_text(can.atomics), "\n");
    if (can.put != btl::Rdma::none || can.get != btl::Rdma::none) {
        text += concat("      transfers: ", limit_text(can.max_transfer), ", preferred from ",
                       size_text(can.rdma_threshold), "\n      targets: ",
                       can.registers_memory ? "any memory\n" : "the transport's own memory\n");
    }
    return text;
}

/// A component's heading, and below it what `examine` returns or else why it threw.
template <class Examine>
std::string component_entry(std::string_view name, std::string_view remark, Examine examine) {
    try {
        const std::string details = examine();
        return concat("  ", name, ": available", remark, "\n", details);
    } catch (const std::exception& error) {
        return concat("  ", name, ": unavailable", remark, "\n", paragraph(4, error.what()));
    }
}

std::string transport_entry(const mca::Candidate& candidate, bool allowed,
                            const btl::Query& query) {
    return component_entry(candidate.name, allowed ? "" : ", left out by the btl list", [&] {
        std::string devices;
        for (const Ref<btl::Device>& device : candidate.load().discover(query)) {
            devices += device_report(*device);
        }
        return devices;
    });
}

/// Farside's own, built or not, and then those of other people's plugins.
std::vector<const mca::Parameter*> all_parameters() {
    std::vector<const mca::Parameter*> all;
    const auto add = [&all](mca::Parameters more) {
        all.insert(all.end(), more.begin(), more.end());
    };
    for (const auto& family : mpi::parameters::families()) add(family.members);
    for (const mca::Candidate& plugin : mca::transport_policy("^verbs,uct,ofi,tcp").networks) {
        try {
            add(plugin.load().parameters());
        } catch (const Error&) {
            continue;  // the loader has said why
        }
    }
    return all;
}

struct InForce {
    std::string value;
    std::string origin;
};

InForce in_force(const mca::Parameter& parameter) {
    const std::string fallback(parameter.default_value);
    const std::optional<std::string> given = mca::user_setting(parameter.name);
    if (!given) return {fallback, "default"};
    const std::string file = mca::file_of_setting(parameter.name);
    const std::string place = file.empty() ? "" : " in " + file;
    const std::string objection = parameter.objection ? parameter.objection(parameter, *given) : "";
    if (!objection.empty())
        return {fallback, concat("default; \"", *given, "\"", place, " is ignored: ", objection)};
    return {*given, concat("set", place, "; the default is \"", fallback, "\"")};
}

}  // namespace

std::string host_report() {
    const pmpi::Installation installation = find_installation();
    std::string text = "MPIs served\n";
    if (installation.has_component())
        text += "  Open MPI " FARSIDE_COMPONENT_VERSION ", as a component\n";
    std::string others;
    for (const pmpi::Abi& abi : pmpi::abis) {
        if (exists(installation.back_end(abi))) {
            text += concat("  ", abi.serves, ", through PMPI\n");
        } else {
            others += concat("  ", abi.serves, "\n");
        }
    }
    return others.empty()
               ? text
               : concat(text, "Not served; build with \"./configure --with-mpi=PATH/TO/mpicc\"\n",
                        others);
}

std::string component_report(const btl::Query& query) {
    // Without tcp to fall back on, each of the others shows all that it has.
    mca::TransportPolicy every = mca::transport_policy("^tcp");
    every.networks.push_back(mca::transport_policy("tcp").networks.front());
    const mca::TransportPolicy chosen =
        mca::transport_policy(mca::user_setting("btl").value_or(""));

    std::string text = "Engine:\n" + component_entry("osc_rdma", "", [] {
                           mca::load_component("osc", "rdma");
                           return "";
                       });
    text += concat("\nTransports for a job on ", query.single_node ? "one node" : "several nodes",
                   ", best first (btl = \"", chosen.btl_list, "\"):\n",
                   transport_entry(every.shared_memory, chosen.shared_memory_allowed, query));
    for (const mca::Candidate& network : every.networks) {
        const auto same = [&](const mca::Candidate& other) { return other.name == network.name; };
        const bool allowed = std::any_of(chosen.networks.begin(), chosen.networks.end(), same);
        text += transport_entry(network, allowed, query);
    }
    if (query.single_node) text += "\nFor the devices that join nodes, add --several-nodes.\n";
    return text;
}

std::string parameter_report() {
    const std::vector<const mca::Parameter*> parameters = all_parameters();
    for (const auto& family : mpi::parameters::families())
        mca::warn_of_unknown_parameters(family.prefix, parameters);
    std::string text = "Parameters:\n";
    for (const mca::Parameter* parameter : parameters) {
        const auto [value, origin] = in_force(*parameter);
        text += concat("  ", parameter->name, " = \"", value, "\" (", origin, ")\n",
                       paragraph(6, parameter->help));
    }
    return text;
}

std::string parsable_parameter_report() {
    std::string text;
    for (const mca::Parameter* parameter : all_parameters()) {
        text += concat(parameter->name, "\t", in_force(*parameter).value, "\t",
                       parameter->default_value, "\t", parameter->help, "\n");
    }
    return text;
}

}  // namespace farside::tools
