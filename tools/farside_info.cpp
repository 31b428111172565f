// Shows what this installation of Farside can do on this machine.

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "mca/settings.hpp"
#include "opal/log.hpp"
#include "tools/report.hpp"

namespace farside::tools {
namespace {

constexpr std::string_view usage = R"(Usage: farside-info [OPTION]...

Shows the MPIs that Farside serves, its components, the devices that each finds
here and what they can do, why any is unavailable, and every parameter with its
value. It starts no MPI job and sends nothing.

  --components       show only the components
  --parameters       show only the parameters
  --parsable         show only the parameters, one a line: name, value, default
                     and help, with tabs between
  --several-nodes    show the devices of a job that spans nodes; those of a job
                     on one node keep to loopback
  --mca NAME VALUE   set a parameter, as mpirun does
  --help             print this help
  --version          print the version

Exit status: 0, even if a component is unavailable; 1 on failure; 2 on misuse.
)";

constexpr int misuse = 2;

struct Options {
    bool help = false;
    bool version = false;
    bool components = false;
    bool parameters = false;
    bool parsable = false;
    bool several_nodes = false;
};

[[noreturn]] void reject(std::string_view mistake) {
    fail(Status::bad_argument, mistake, ". Try \"farside-info --help\".");
}

/// Sets the parameters that `--mca` gives.
Options parse(std::span<char*> arguments) {
    const std::map<std::string_view, bool Options::*> flags{
        {"--help", &Options::help},
        {"-h", &Options::help},
        {"--version", &Options::version},
        {"--components", &Options::components},
        {"--parameters", &Options::parameters},
        {"--parsable", &Options::parsable},
        {"--several-nodes", &Options::several_nodes}};
    Options options;
    for (std::size_t i = 1; i < arguments.size(); ++i) {
        const std::string_view option = arguments[i];
        if (const auto flag = flags.find(option); flag != flags.end()) {
            options.*flag->second = true;
        } else if (option == "--mca" || option == "-mca") {
            if (i + 2 >= arguments.size()) reject("--mca needs a name and a value");
            setenv(concat("OMPI_MCA_", lower_case(arguments[i + 1])).c_str(), arguments[i + 2], 1);
            i += 2;
        } else {
            reject(concat("unknown option ", option));
        }
    }
    if (options.parsable && options.components) reject("--parsable shows only parameters");
    return options;
}

std::string output_for(const Options& options) {
    if (options.help) return std::string(usage);
    if (options.version) return "farside-info " PACKAGE_VERSION "\n";

    mca::add_file_settings(mca::read_parameter_files(FARSIDE_OPENMPI_SYSCONFDIR));
    if (options.parsable) return parsable_parameter_report();
    std::string text = "Farside " PACKAGE_VERSION "\n";
    if (options.components || !options.parameters) {
        text +=
            "\n" + host_report() + "\n" + component_report({.single_node = !options.several_nodes});
    }
    if (options.parameters || !options.components) text += "\n" + parameter_report();
    return text;
}

}  // namespace
}  // namespace farside::tools

int main(int count, char** arguments) {
    using namespace farside;
    try {
        const tools::Options options = tools::parse({arguments, static_cast<std::size_t>(count)});
        if (std::fputs(tools::output_for(options).c_str(), stdout) < 0 || std::fflush(stdout)) {
            throw std::runtime_error("cannot write the report: " + errno_text(errno));
        }
        return EXIT_SUCCESS;
    } catch (const Error& error) {
        warn(error.what());
        return error.status() == Status::bad_argument ? tools::misuse : EXIT_FAILURE;
    } catch (const std::exception& error) {
        warn(error.what());
        return EXIT_FAILURE;
    }
}
