#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "mca/btl.hpp"

namespace farside::btl::test {

/// One argument of btl-contract: a component, its settings, and what the caller expects of it.
struct Transport {
    /// Loads the component and discovers its devices. Throws if there is none.
    explicit Transport(const std::string& argument);

    [[nodiscard]] bool expects(const std::string& word) const { return expected.contains(word); }

    std::string name;
    std::map<std::string, std::string> settings;
    std::set<std::string> expected;
    std::size_t min_devices = 1;
    std::optional<std::size_t> secret_at;

    std::shared_ptr<Component> component;
    Query query{.single_node = true};
    std::vector<Ref<Device>> devices;
};

/// Those of the command line.
std::vector<std::unique_ptr<Transport>>& transports();

/// Sets a transport's MCA parameters for as long as it lives.
class Settings {
public:
    explicit Settings(const Transport& transport);
    Settings(const Settings&) = delete;
    Settings& operator=(const Settings&) = delete;
    ~Settings();

private:
    const Transport& transport_;
};

/// The words of `expect=` that hold for a device with these capabilities.
std::set<std::string> words_for(const Capabilities& capabilities);

/// The signals whose handlers differ from those at the first call; empty if there are none.
std::string seized_signals();

extern const char* const usage;

}  // namespace farside::btl::test
