#include "mpi/report/watching.hpp"

#include "mpi/errors.hpp"
#include "mpi/parameters.hpp"
#include "opal/log.hpp"

namespace farside::mpi::watching {
namespace {

/// Owned. No destructor may end it: a program can exit with windows still open.
insight::Module* watcher = nullptr;
bool checking = false;

}  // namespace

void start() noexcept {
    attempt([] {
        insight::Options options{parameters::check.get(), parameters::report.get().wanted,
                                 parameters::trace.get().wanted, world_rank(), world_size()};
        if (!options.check && !options.profile && !options.trace) return;
        watcher = static_cast<insight::Component&>(mca::load_component("insight", "watch"))
                      .start(options)
                      .detach();
        checking = options.check;
    });
}

insight::Module* module() noexcept { return watcher; }

bool checks() noexcept { return checking; }

void stop() noexcept {
    if (watcher) std::exchange(watcher, nullptr)->release();
}

}  // namespace farside::mpi::watching
