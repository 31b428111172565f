// A transport plugin that behaves, or misbehaves, as its file name says. Tests copy it to
// farside_btl_NAME.so.

#include <dlfcn.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "mca/btl.hpp"

namespace {

using namespace farside;

constexpr mca::Number width{{"btl_plugin_width", "4k", "The longest message"}};
constexpr std::array<const mca::Parameter*, 1> all_parameters{&width};

std::string own_name() {
    Dl_info self{};
    dladdr(&width, &self);
    std::string name = self.dli_fname;
    name.erase(name.rfind(".so"));
    return name.substr(name.rfind('_') + 1);
}

/// As network libraries do when they are loaded.
[[gnu::constructor]] void seize_a_signal() { std::signal(SIGUSR1, SIG_IGN); }

class Device final : public btl::Device {
public:
    Ref<btl::Context> open(const btl::ContextConfig& /*config*/) override { std::abort(); }
};

class Component final : public btl::Component {
public:
    Component() {
        if (own_name() == "failing") fail(Status::unsupported, "its constructor failed");
        if (own_name() == "nesting") btl::load_component("nested");
    }

    /// The number that ends its name.
    [[nodiscard]] int priority() const override {
        const std::string name = own_name();
        return std::atoi(name.c_str() + name.find_last_not_of("0123456789") + 1);
    }

    [[nodiscard]] mca::Parameters parameters() const override { return all_parameters; }

    std::vector<Ref<btl::Device>> discover(const btl::Query& query) override {
        if (own_name() == "unplugged") fail(Status::unreachable, "no cable. Plug one in.");
        Ref<btl::Device> device = make<Device>();
        device->name = query.single_node ? "near" : "far";
        device->capabilities = {.max_message = width.get(),
                                .put = btl::Rdma::hardware,
                                .get = btl::Rdma::software,
                                .max_transfer = 3U << 20U,
                                .rdma_threshold = 100,
                                .registers_memory = true};
        return {device};
    }
};

mca::Component& instance() {
    static Component component;
    return component;
}

}  // namespace

extern "C" FARSIDE_API const mca::ComponentEntry* farside_component() {
    static const std::string name = own_name();
    static const mca::ComponentEntry entry{
        name == "newer" ? mca::abi_version + 1 : mca::abi_version, "btl",
        name == "renamed" ? "original" : name.c_str(), instance};
    return &entry;
}
