#include "test/btl/transport.hpp"

#include <array>
#include <csignal>

#include "test/btl/chaos.hpp"

namespace farside::btl::test {

const char* const usage = R"(Usage: btl-contract [GoogleTest flags] TRANSPORT[:KEY=VALUE]...

Checks the BTL contract on every device of each transport, within this process.
TRANSPORT is a BTL's name. A KEY is an MCA parameter, or one of:

  expect=WORD,...  Fail unless some device has each of: messages, put, get, atomics, hardware_put,
                   hardware_get, hardware_atomics, registers_memory, needs_local_region,
                   node_local. With `sleep`, every device must sleep until woken.
  devices=N        Fail with fewer devices. From 2 on, that many rails must carry a large transfer.
  secret_at=N      The secret starts at byte N of an address: check that a wrong one is dropped.

The transport `chaos` is built in. Its keys are seed=N, calm=1, wait_descriptor=1, and
rails=KIND,... where a KIND is messages, software, hardware, inline (hardware with inline puts), or
data (hardware without messages).

Example: btl-contract ofi:btl_ofi_provider_include=shm:expect=messages,put,get
)";

namespace {

/// Splits at each colon that a `KEY=` follows, so that a value may be "mlx5_0:1".
std::vector<std::string> split(const std::string& argument) {
    std::vector<std::string> fields;
    for (std::size_t start = 0; start <= argument.size();) {
        const std::size_t end = std::min(argument.find(':', start), argument.size());
        const std::string piece = argument.substr(start, end - start);
        if (fields.empty() || piece.find('=') != std::string::npos) {
            fields.push_back(piece);
        } else {
            fields.back() += ':' + piece;
        }
        start = end + 1;
    }
    return fields;
}

chaos::Options chaos_options(const std::map<std::string, std::string>& settings) {
    Capabilities data = chaos::hardware_rdma;
    data.max_message = 0;
    const std::map<std::string, Capabilities> kinds{{"messages", chaos::messages_only},
                                                    {"software", chaos::software_rdma},
                                                    {"hardware", chaos::hardware_rdma},
                                                    {"inline", chaos::inline_rdma},
                                                    {"data", data}};
    chaos::Options options;
    for (const auto& [key, value] : settings) {
        if (key == "seed") {
            options.seed = std::stoull(value);
        } else if (key == "calm") {
            options.calm = value == "1";
        } else if (key == "wait_descriptor") {
            options.wait_descriptor = value == "1";
        } else if (key == "rails") {
            options.devices.clear();
            for (const auto& kind : mca::parse_list(value))
                options.devices.push_back(kinds.at(kind));
        } else {
            fail(Status::bad_argument, "chaos has no key \"", key, "\"");
        }
    }
    return options;
}

}  // namespace

Transport::Transport(const std::string& argument) {
    const std::vector<std::string> fields = split(argument);
    name = fields.front();
    for (const std::string& field : std::span(fields).subspan(1)) {
        const std::string key = field.substr(0, field.find('='));
        const std::string value = field.substr(key.size() + 1);
        if (key == "expect") {
            for (const std::string& word : mca::parse_list(value)) expected.insert(word);
        } else if (key == "devices") {
            min_devices = std::stoul(value);
        } else if (key == "secret_at") {
            secret_at = std::stoul(value);
        } else {
            settings[key] = value;
        }
    }

    const Settings applied(*this);
    if (name == "chaos") {
        component = std::make_shared<chaos::Component>(chaos_options(settings));
    } else {
        component = {&load_component(name), [](Component*) {}};
    }
    devices = component->discover(query);
    if (devices.size() < min_devices) {
        fail(Status::unreachable, "found ", devices.size(), " devices, not ", min_devices);
    }

    std::set<std::string> found{"sleep"};
    for (const Ref<Device>& device : devices) found.merge(words_for(device->capabilities));
    for (const std::string& word : expected) {
        if (!found.contains(word)) fail(Status::unsupported, "no device has \"", word, "\"");
    }
}

std::vector<std::unique_ptr<Transport>>& transports() {
    static std::vector<std::unique_ptr<Transport>> all;
    return all;
}

Settings::Settings(const Transport& transport) : transport_(transport) {
    for (const auto& [key, value] : transport_.settings) mca::set_parameter(key, value);
}

Settings::~Settings() {
    for (const auto& [key, value] : transport_.settings) mca::set_parameter(key, std::nullopt);
}

std::set<std::string> words_for(const Capabilities& capabilities) {
    std::set<std::string> words;
    const auto add = [&](const std::string& word, Rdma rdma) {
        if (rdma != Rdma::none) words.insert(word);
        if (rdma == Rdma::hardware) words.insert("hardware_" + word);
    };
    add("put", capabilities.put);
    add("get", capabilities.get);
    add("atomics", capabilities.atomics);
    if (capabilities.max_message > 0) words.insert("messages");
    if (capabilities.registers_memory) words.insert("registers_memory");
    if (capabilities.needs_local_region) words.insert("needs_local_region");
    if (capabilities.node_local) words.insert("node_local");
    return words;
}

std::string seized_signals() {
    const auto read_handlers = [] {
        std::array<void (*)(int), NSIG> handlers{};
        for (int number = 1; number < NSIG; ++number) {
            struct sigaction action {};
            if (sigaction(number, nullptr, &action) == 0) handlers.at(number) = action.sa_handler;
        }
        return handlers;
    };
    static const auto at_first = read_handlers();
    const auto now = read_handlers();
    std::string seized;
    for (int number = 1; number < NSIG; ++number) {
        if (now.at(number) != at_first.at(number)) seized += concat(" ", number);
    }
    return seized;
}

}  // namespace farside::btl::test
