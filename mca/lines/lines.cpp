#include "mca/lines/lines.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "opal/error.hpp"
#include "opal/log.hpp"
#include "opal/thread.hpp"
#include "opal/words.hpp"

namespace farside::lines {
namespace {

Component* load_reader() try {
    return &static_cast<Component&>(mca::load_component("lines", "dwarf"));
} catch (const Error& error) {
    explain(Topic::osc, "messages will have no source lines: ", error.what());
    return nullptr;
}

/// How the functions of one-sided libraries start, for when one is linked into the executable.
constexpr std::array library_prefixes{
    "shmem_", "pshmem_", "OSHMPI_",        "ARMCI", "PARMCI_", "armci_", "gmr_",      "comex_",
    "pnga_",  "NGA_",    "_gfortran_caf_", "GA_",   "nga_",    "Petsc",  "VecScatter"};

struct KnownAddress {
    std::vector<std::string> places;  ///< at least one, and the innermost first
    bool has_lines;
    std::string short_name;  ///< of the function, or else of its file
    bool is_own;
    bool is_in_mpi4py;
};

KnownAddress look_up(CallSite site) {
    constexpr std::size_t longest_name = 40;
    static Component* const reader = load_reader();
    if (site == CallSite::unknown) return {{symbol_and_offset(site)}, false, "", false, false};
    Frame frame;
    // Reading debug information takes more stack than a thread of the program's may have.
    if (reader) attempt([&] { run_on_new_thread([&] { frame = reader->describe(site); }).get(); });
    Dl_info owner{};
    link_map* object = nullptr;
    const bool is_loaded = dladdr1(reinterpret_cast<const char*>(site) - 1, &owner,
                                   reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0;
    const std::string_view path = is_loaded && owner.dli_fname ? owner.dli_fname : "";
    const bool has_lines = !frame.lines.empty();
    if (!has_lines) {
        frame.lines.push_back(
            frame.function.empty()
                ? symbol_and_offset(site)
                : concat(frame.function, "+", hexadecimal(frame.offset), " in ", base_name(path)));
    }
    if (frame.function.empty() && is_loaded && owner.dli_sname) frame.function = owner.dli_sname;
    const bool is_own = is_loaded && *object->l_name == '\0' && !is_in_header(frame.lines.back()) &&
                        std::ranges::none_of(library_prefixes, [&](const char* prefix) {
                            return frame.function.starts_with(prefix);
                        });
    const std::string name =
        frame.function.substr(0, std::min(frame.function.find_first_of("(<."), longest_name));
    return {std::move(frame.lines), has_lines, name.empty() ? std::string(base_name(path)) : name,
            is_own, path.find("/mpi4py/") != std::string_view::npos};
}

const KnownAddress& known_address(CallSite site) {
    static std::mutex mutex;
    static auto& known = *new std::unordered_map<CallSite, KnownAddress>;  // outlives exit handlers
    const std::lock_guard guard(mutex);
    const auto found = known.find(site);
    return (found != known.end() ? found : known.emplace(site, look_up(site)).first)->second;
}

std::string with_route(const std::string& own, const std::vector<std::string>& route) {
    std::string text;
    for (const std::string& step : route) text += (text.empty() ? " (via " : ", ") + step;
    return printable(own + text + (text.empty() ? "" : ")"));
}

std::string place_in_python(const Stack& stack) {
    std::vector<std::string> route;
    if (stack.python.size() > 1) route.push_back(stack.python[stack.python.size() - 2]);
    if (stack.python.size() > 2) route.push_back(stack.python.front());
    if (!stack.native.empty()) {
        const KnownAddress& innermost = known_address(stack.native.front());
        if (!innermost.is_in_mpi4py)
            route.push_back(innermost.has_lines ? innermost.places.front() : innermost.short_name);
    }
    return with_route(stack.python.back(), route);
}

}  // namespace

bool is_programs_own(CallSite site) { return known_address(site).is_own; }

std::string place_of(const Stack& stack) {
    if (!stack.python.empty()) return place_in_python(stack);
    if (stack.native.empty()) return symbol_and_offset(CallSite::unknown);
    auto own = std::ranges::find_if(stack.native, is_programs_own);
    const KnownAddress& innermost = known_address(stack.native.front());
    // Without Python's frames, the executable's are only the interpreter's.
    if (own == stack.native.end() || innermost.is_in_mpi4py) own = stack.native.begin();
    const bool is_direct = own == stack.native.begin();
    std::vector<std::string> route;
    if (!is_direct) route.push_back(known_address(own[-1]).short_name);
    if (is_direct ? innermost.places.size() > 1 : innermost.has_lines)
        route.push_back(innermost.places.front());
    return with_route(known_address(*own).places.back(), route);
}

const std::string& place_of(CallSite site) {
    static std::mutex mutex;
    static auto& known = *new std::unordered_map<CallSite, std::string>;  // outlives exit handlers
    const std::lock_guard guard(mutex);
    std::string& place = known[site];
    if (place.empty()) {
        const Stack* stack = stack_of(site);
        place = place_of(stack ? *stack : Stack{{site}, {}});
    }
    return place;
}

}  // namespace farside::lines
