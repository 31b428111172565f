// farside_choice.so, which the front opens in a process that starts an MPI: it picks the host.

#include <cstdlib>

#include "mca/launcher.hpp"
#include "mca/parameters.hpp"
#include "mca/selection.hpp"
#include "mca/settings.hpp"
#include "mpi/any_abi.h"
#include "opal/log.hpp"
#include "pmpi/calls.h"
#include "pmpi/front/environment.hpp"
#include "pmpi/open_mpi.hpp"

namespace farside::pmpi {
namespace {

namespace fs = std::filesystem;
using mca::tell_user;

fs::path file_of(const void* symbol) {
    Dl_info owner{};
    dladdr(symbol, &owner);
    return owner.dli_fname;
}

/// The components read Open MPI's structures, which any other release may lay out otherwise.
bool fits_components(const Installation& installation, void* open_mpi) {
    const auto describe =
        reinterpret_cast<int (*)(char*, int*)>(dlsym(open_mpi, "PMPI_Get_library_version"));
    std::array<char, 8192> version{};
    int length = 0;
    return installation.has_component() && describe(version.data(), &length) == 0 &&
           std::string_view(version.data()).starts_with("Open MPI v" FARSIDE_COMPONENT_VERSION ",");
}

std::string wanted_host() {
    const mca::Text& parameter = mca::parameters::host;
    const std::string text = mca::user_setting(parameter.name).value_or("auto");
    const std::string objection = parameter.objection(parameter, text);
    if (objection.empty()) return lower_case(text);
    tell_user(concat("ignoring farside_host = \"", text, "\": ", objection));
    return "auto";
}

class Choice {
public:
    void make() {
        const Installation installation{fs::canonical(file_of(&abis)).parent_path()};
        const fs::path library = file_of(farside_stock_symbol("PMPI_Init"));
        // A back end links no MPI, and so needs this one's symbols to be public.
        void* mpi = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
        const farside_abi abi = abi_of(mpi);
        const bool is_open_mpi = abi == FARSIDE_OPENMPI;
        const bool fits = is_open_mpi && fits_components(installation, mpi);

        const std::string site = fits          ? FARSIDE_OPENMPI_SYSCONFDIR
                                 : is_open_mpi ? library.parent_path() / "../etc"
                                               : "";
        mca::FileSettings files = mca::read_parameter_files(site);
        if (!is_open_mpi) files.erase("btl");  // it was written with Open MPI's sends in mind
        mca::add_file_settings(files);

        const std::string host = wanted_host();
        if (host == "component" && !fits)
            tell_user("ignoring farside_host = component: none was built for this MPI.");
        const bool as_component = fits && host != "pmpi";
        if (is_open_mpi) {
            pass_settings_to_open_mpi(as_component);
            note_osc_choice(files);
            as_component ? admit_components(installation, files) : bar_components(installation);
        }
        if (as_component) component_ = installation.component();
        if (as_component || !excuse_.empty()) return;
        const bool is_known = abi != FARSIDE_STANDARD || dlsym(mpi, "MPI_Abi_get_version");
        open_back_end(is_known ? installation.back_end(abis[abi]) : "", library);
    }

    [[nodiscard]] void* call(std::string_view name) const {
        // Open MPI loads the component in MPI_Init, if it is allowed to.
        void* host =
            component_.empty() ? back_end_ : dlopen(component_.c_str(), RTLD_LAZY | RTLD_NOLOAD);
        const auto find = reinterpret_cast<decltype(farside_host_call)*>(
            host ? dlsym(host, "farside_host_call") : nullptr);
        if (find && excuse_.empty()) return find(name.data(), farside_stock_symbol);
        if (name.starts_with("PMPI_Win_create") || name.starts_with("PMPI_Win_allocate"))
            stand_aside(excuse_.empty()
                            ? "Open MPI has not loaded Farside's component: see its osc setting."
                            : excuse_);
        return nullptr;
    }

private:
    static void stand_aside(const std::string& reason) {
        if (!mca::parameters::require.get())
            return tell_user("windows stay on the MPI's own stack, because " + reason);
        warn("Farside is required, and can't serve windows, because " + reason);
        std::_Exit(EXIT_FAILURE);
    }

    void note_osc_choice(const mca::FileSettings& files) {
        const std::optional<std::string> list = open_mpi::osc_choice(files);
        if (!list || mca::ComponentList(*list).allows("farside")) return;
        const std::string file = mca::file_of_setting("osc");
        excuse_ = concat("osc is \"", *list, "\"", file.empty() ? "" : " in " + file, ".");
    }

    void open_back_end(const fs::path& file, const fs::path& library) {
        back_end_ = exists(file) ? dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL) : nullptr;
        if (back_end_) return;
        const std::string reason = exists(file) ? concat(" (", dlerror(), ")") : "";
        excuse_ = concat("no back end fits ", library.string(), reason,
                         ". Build one with \"./configure --with-mpi=PATH/TO/mpicc\".");
    }

    void* back_end_ = nullptr;
    fs::path component_;  ///< empty unless it is the host
    std::string excuse_;  ///< for the first window, if the MPI is to serve them
};

}  // namespace
}  // namespace farside::pmpi

void* farside_chosen_call(const char* name) {
    using namespace farside;
    // Never destroyed: programs call MPI from their exit handlers.
    static const pmpi::Choice* const choice = [] {
        auto* made = new (std::nothrow) pmpi::Choice;
        if (made) attempt([&] { made->make(); });
        return made;
    }();
    void* call = nullptr;
    if (choice) attempt([&] { call = choice->call(name); });
    return call;
}
