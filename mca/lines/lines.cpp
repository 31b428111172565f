#include "mca/lines/lines.hpp"

#include <mutex>
#include <unordered_map>

#include "opal/error.hpp"
#include "opal/log.hpp"
#include "opal/words.hpp"

namespace farside::lines {
namespace {

Component* load_reader() try {
    return &static_cast<Component&>(mca::load_component("lines", "dwarf"));
} catch (const Error& error) {
    explain(Topic::osc, "messages will have no source lines: ", error.what());
    return nullptr;
}

}  // namespace

const std::string& place_of(CallSite site) {
    static std::mutex mutex;
    static auto& known = *new std::unordered_map<CallSite, std::string>;  // outlives exit handlers
    const std::lock_guard guard(mutex);
    std::string& place = known[site];
    if (place.empty()) {
        static Component* const reader = load_reader();
        const std::string read = reader ? reader->describe(site) : "";
        place = printable(read.empty() ? symbol_and_offset(site) : read);
    }
    return place;
}

}  // namespace farside::lines
