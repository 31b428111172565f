#include "mpi/report/file_names.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "opal/system.hpp"
#include "opal/text.hpp"
#include "opal/topology.hpp"

namespace farside::mpi {
namespace {

/// The launcher's name for this MPI_COMM_WORLD, or else the process that started this rank.
std::string launch_name() { return environment("PMIX_NAMESPACE").value_or(concat(getppid())); }

std::string job_name() {
    for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"}) {
        if (std::optional<std::string> job = environment(name)) return *job;
    }
    return launch_name();
}

std::string fit_for_file_name(std::string text) {
    std::ranges::replace_if(
        text, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.'; }, '-');
    return text;
}

}  // namespace

bool is_spawned() {
    return environment("OMPI_PARENT_PORT") || environment("PMI_SPAWNED").value_or("0") != "0";
}

std::string expand_name(std::string_view pattern) {
    std::string name;
    for (; !pattern.empty(); pattern.remove_prefix(1)) {
        const std::string_view key = pattern.substr(0, 2);
        const std::string value = key == "%j"   ? fit_for_file_name(job_name())
                                  : key == "%h" ? fit_for_file_name(host_name())
                                  : key == "%p" ? concat(getpid())
                                  : key == "%%" ? "%"
                                                : "";
        name += value.empty() ? key.substr(0, 1) : value;
        if (!value.empty()) pattern.remove_prefix(1);
    }
    return name;
}

std::string file_for(std::string_view pattern) {
    std::string own(pattern);
    if (is_spawned() && own.find("%p") == std::string::npos && !own.starts_with("/dev/")) {
        const std::size_t dot = own.rfind('.');
        const bool has_extension = dot != std::string::npos && dot > own.rfind('/') + 1;
        own.insert(has_extension ? dot : own.size(), ".spawned-%h-%p");
    }
    return expand_name(own);
}

std::string parts_folder_for(std::string_view pattern) {
    const std::string launch = fit_for_file_name(launch_name());
    if (pattern.empty() || pattern.starts_with("/dev/")) {
        return concat(environment("TMPDIR").value_or("/tmp"), "/farside-", geteuid(), "-", launch,
                      pattern.empty() ? "" : "-" + fit_for_file_name(std::string(pattern)),
                      ".parts");
    }
    // The ranks must agree, so %h and %p stay as they are in the last part.
    const std::size_t last = pattern.rfind('/') + 1;
    std::string name(pattern.substr(last));
    if (const std::size_t job = name.find("%j"); job != std::string::npos)
        name.replace(job, 2, fit_for_file_name(job_name()));
    return concat(expand_name(pattern.substr(0, last)), name, is_spawned() ? "." + launch : "",
                  ".parts");
}

}  // namespace farside::mpi
