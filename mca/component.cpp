#include "mca/component.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <mutex>
#include <set>

#include "mca/parameters.hpp"
#include "opal/error.hpp"
#include "opal/log.hpp"
#include "opal/system.hpp"

namespace farside::mca {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view plugin_suffix = ".so";

std::string plugin_prefix(std::string_view framework) { return concat("farside_", framework, "_"); }

fs::path locate_library() noexcept {
    Dl_info library{};
    if (dladdr(&plugin_suffix, &library) == 0) return {};
    std::error_code error;
    return fs::canonical(library.dli_fname, error).parent_path();
}

/// Found at load time: the loader's path may be relative, and the program may change directory.
const fs::path library_folder = locate_library();

std::vector<fs::path> search_path() {
    const std::string setting = parameters::component_path.get();
    std::vector<fs::path> folders;
    for (const std::string_view folder : split(setting, ':')) folders.emplace_back(folder);
    if (!library_folder.empty()) {
        folders.push_back(library_folder / "farside");  // as installed
        folders.push_back(library_folder);              // as built
    }
    return folders;
}

/// dlopen maps a file that was cut short, by a full disk say, and dies of SIGBUS on reading it.
bool is_cut_short(const fs::path& path) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    ElfW(Ehdr) header{};
    if (!file || read(file.get(), &header, sizeof header) != sizeof header) return false;
    if (!std::string_view(reinterpret_cast<char*>(header.e_ident), EI_NIDENT).starts_with(ELFMAG)) {
        return false;
    }
    // Linkers write the section table last.
    const std::uint64_t end = header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize;
    return end > static_cast<std::uint64_t>(lseek(file.get(), 0, SEEK_END));
}

Component& open_plugin(const fs::path& path, std::string_view framework, std::string_view name) {
    if (is_cut_short(path)) fail(Status::unsupported, "the file is cut short; install it again");
    const SignalGuard guard;
    // As it loads, UCX rewrites the C library's mmap and its kin under running threads, and in 1.13
    // its mremap loses the program's new address. In this mode it waits until hooks are asked for.
    std::optional<TemporaryVariable> late_hooks;
    if (constexpr const char* mode = "UCX_MEM_MMAP_HOOK_MODE"; name == "uct" && !environment(mode))
        late_hooks.emplace(mode, "reloc");
    void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!handle) fail(Status::unsupported, dlerror());

    using EntryPoint = const ComponentEntry* (*)();
    const auto entry_point = reinterpret_cast<EntryPoint>(dlsym(handle, "farside_component"));
    const ComponentEntry* entry = entry_point ? entry_point() : nullptr;
    if (!entry) fail(Status::unsupported, "it is not a Farside plugin: it lacks farside_component");
    if (entry->abi_version != abi_version) {
        fail(Status::unsupported, "it was built for plugin interface ", entry->abi_version,
             ", not ", abi_version, "; rebuild it against this Farside");
    }
    if (entry->framework != framework || entry->name != name) {
        fail(Status::unsupported, "it holds the ", entry->framework, " component ", entry->name,
             "; name it ", plugin_prefix(entry->framework), entry->name, plugin_suffix);
    }
    return entry->instance();
}

class Loader {
public:
    Component& load(std::string_view framework, std::string_view name) {
        const std::lock_guard lock(mutex_);
        const std::string file = concat(plugin_prefix(framework), name, plugin_suffix);
        if (const auto found = loaded_.find(file); found != loaded_.end()) return *found->second;

        std::string searched;
        std::string faults;
        for (const fs::path& folder : search_path()) {
            searched += concat(searched.empty() ? "" : ", ", folder.native());
            const fs::path path = folder / file;
            if (access(path.c_str(), F_OK) != 0) continue;
            try {
                Component& component = open_plugin(path, framework, name);
                loaded_.emplace(file, &component);
                return component;
            } catch (const std::exception& error) {
                const std::string fault = concat("cannot use ", path.native(), ": ", error.what());
                if (reported_.insert(fault).second) warn(fault);
                faults += concat(faults.empty() ? "" : "\n", fault);
            }
        }
        if (!faults.empty()) throw Error(Status::unsupported, faults);
        fail(Status::unsupported, "not installed: there is no ", file, " in ", searched,
             ". Build Farside with it, or add its folder to ", parameters::component_path.name);
    }

private:
    std::recursive_mutex mutex_;  // a component may load another while it is being made
    std::map<std::string, Component*> loaded_;
    std::set<std::string> reported_;
};

}  // namespace

Component& load_component(std::string_view framework, std::string_view name) {
    static auto* loader = new Loader;  // never destroyed, like the plugins it holds
    if (name.find('/') != std::string_view::npos) {
        fail(Status::bad_argument, "\"", name, "\" is a path, not the name of a component");
    }
    return loader->load(framework, name);
}

std::string find_own_file(std::string_view name) {
    for (const fs::path& folder : search_path()) {
        if (access((folder / name).c_str(), F_OK) == 0) return folder / name;
    }
    return std::string(name);
}

std::vector<std::string> installed_components(std::string_view framework) {
    const std::string prefix = plugin_prefix(framework);
    std::set<std::string> names;
    for (const fs::path& folder : search_path()) {
        std::error_code error;
        for (fs::directory_iterator entry(folder, error), end; entry != end;
             entry.increment(error)) {
            const std::string stem = entry->path().stem();
            if (entry->path().extension() == plugin_suffix && stem.starts_with(prefix) &&
                stem != prefix) {
                names.insert(stem.substr(prefix.size()));
            }
        }
    }
    return {names.begin(), names.end()};
}

}  // namespace farside::mca
