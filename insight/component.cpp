#include <ostream>

#include "insight/profile/job_profile.hpp"
#include "insight/watched_window.hpp"

namespace farside::insight {
namespace {

class Watcher final : public Module {
    OBJ_CLASS(Watcher, Module);

public:
    explicit Watcher(const Options& options) : shared_(options), job_profile_(options.world_size) {}

    Ref<osc::Window> watch(Ref<osc::Window> window, osc::Flavor flavor) override {
        return make<WatchedWindow>(shared_, std::move(window), flavor);
    }
    void finish() override {
        const std::lock_guard guard(shared_.mutex);
        for (WatchedWindow* window : std::exchange(shared_.windows, {})) window->settle();
    }

    Bytes profile() override {
        const std::lock_guard guard(shared_.mutex);
        Profile profile = shared_.profile;
        for (WatchedWindow* window : shared_.windows)
            window->recorder().add_so_far(&profile, nullptr);
        profile.run = now() - shared_.start;
        return codec::encode(profile);
    }
    void merge(int rank, ByteView profile) override {
        job_profile_.add(rank, codec::decode<Profile>(profile));
    }
    std::string as_table() override { return job_profile_.as_table(); }
    std::string as_json() override { return job_profile_.as_json(); }
    std::string as_page(std::string_view overview, std::string_view caveat) override {
        return job_profile_.as_page(overview, caveat);
    }

    [[nodiscard]] std::uint64_t trace_start() const override { return shared_.timeline.start(); }
    std::string next_events(std::uint64_t start) override {
        return shared_.timeline.next_events(start);
    }
    void copy_events(std::uint64_t start, std::ostream& out) override {
        const std::lock_guard guard(shared_.mutex);  // closing a window changes its label
        Timeline copy(shared_.timeline);
        for (WatchedWindow* window : shared_.windows) window->recorder().add_so_far(nullptr, &copy);
        for (std::string piece; !(piece = copy.next_events(start)).empty();) out << piece;
    }

private:
    SharedState shared_;
    JobProfile job_profile_;
};

class WatchComponent final : public Component {
public:
    [[nodiscard]] int priority() const override { return 0; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }
    Ref<Module> start(const Options& options) override { return make<Watcher>(options); }
};

}  // namespace
}  // namespace farside::insight

FARSIDE_COMPONENT(insight, watch, farside::insight::WatchComponent)
