#include "mpi/report/watching.hpp"

#include "mpi/errors.hpp"
#include "mpi/parameters.hpp"
#include "opal/log.hpp"

namespace farside::mpi::watching {
namespace {

/// Owned. No destructor may end it: a program can exit with windows still open.
insight::Module* watcher = nullptr;
bool checking = false;

Ref<insight::Module> start_module(const insight::Options& options) {
    return static_cast<insight::Component&>(mca::load_component("insight", "watch")).start(options);
}

}  // namespace

void start() noexcept {
    attempt([] {
        insight::Options options{parameters::check.get(), parameters::report.get().wanted,
                                 parameters::trace.get().wanted, world_rank(), world_size()};
        if (!options.check && !options.profile && !options.trace) return;
        watcher = start_module(options).detach();
        checking = options.check;
    });
}

insight::Module* module() noexcept { return watcher; }

Ref<insight::Module> make_merger() { return start_module({.world_size = world_size()}); }

bool checks() noexcept { return checking; }

void stop() noexcept {
    if (watcher) std::exchange(watcher, nullptr)->release();
}

}  // namespace farside::mpi::watching
