#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "mca/parameter.hpp"
#include "opal/api.hpp"

namespace farside::mca {

/// The plugin interface is private to one version of Farside: raise this with any change to it.
inline constexpr std::uint32_t abi_version = 5;

/// What a plugin offers. There is one per plugin, and it lives as long as the process.
class FARSIDE_API Component {
public:
    /// Among components that can do a job, the highest priority gets it.
    [[nodiscard]] virtual int priority() const = 0;
    [[nodiscard]] virtual Parameters parameters() const = 0;

protected:
    ~Component() = default;
};

/// What a plugin's only export, `farside_component`, returns. Its layout never changes.
struct ComponentEntry {
    std::uint32_t abi_version;
    const char* framework;
    const char* name;
    Component& (*instance)();
};

/// Opens farside_FRAMEWORK_NAME.so, once, from the folders in `farside_component_path` or else from
/// the one beside libfarside. A broken or mismatched file is reported and passed over.
/// Throws, with the reason, if no file will do. Thread-safe.
FARSIDE_API Component& load_component(std::string_view framework, std::string_view name);

/// The path of a file that is installed among the plugins, or only its name if it is missing.
std::string find_own_file(std::string_view name);

/// The names of a framework's plugin files, none of which it opens.
FARSIDE_API std::vector<std::string> installed_components(std::string_view framework);

}  // namespace farside::mca

/// Defines a plugin's entry point: `FARSIDE_COMPONENT(btl, sm, farside::btl::sm::Component)`.
#define FARSIDE_COMPONENT(framework, name, Type)                                                 \
    extern "C" FARSIDE_API const ::farside::mca::ComponentEntry* farside_component() {           \
        static constexpr ::farside::mca::ComponentEntry entry{                                   \
            ::farside::mca::abi_version, #framework, #name, []() -> ::farside::mca::Component& { \
                static Type component;                                                           \
                return component;                                                                \
            }};                                                                                  \
        return &entry;                                                                           \
    }
