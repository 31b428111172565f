#include "insight/profile/digest.hpp"
#include "insight/watched_window.hpp"

namespace farside::insight {
namespace {

class Watcher final : public Module {
    OBJ_CLASS(Watcher, Module);

public:
    explicit Watcher(const Wishes& wishes) : observatory_(wishes), digest_(wishes.world_size) {}

    Ref<osc::Window> watch(Ref<osc::Window> window, osc::Flavor flavor) override {
        return make<WatchedWindow>(observatory_, std::move(window), flavor);
    }
    void finish() override {
        const std::lock_guard guard(observatory_.mutex);
        for (WatchedWindow* window : std::exchange(observatory_.windows, {})) window->settle();
    }

    Bytes profile() override { return codec::encode(observatory_.profile); }
    void merge(int rank, ByteView profile) override {
        digest_.add(rank, codec::decode<Profile>(profile));
    }
    std::string as_table() override { return digest_.as_table(); }
    std::string as_json() override { return digest_.as_json(); }
    std::string as_page(std::string_view overview) override { return digest_.as_page(overview); }

    [[nodiscard]] std::uint64_t trace_start() const override {
        return observatory_.timeline.start();
    }
    std::string next_events(std::uint64_t start) override {
        return observatory_.timeline.next_events(start);
    }

private:
    Observatory observatory_;
    Digest digest_;
};

class WatchComponent final : public Component {
public:
    [[nodiscard]] int priority() const override { return 0; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }
    Ref<Module> start(const Wishes& wishes) override { return make<Watcher>(wishes); }
};

}  // namespace
}  // namespace farside::insight

FARSIDE_COMPONENT(insight, watch, farside::insight::WatchComponent)
