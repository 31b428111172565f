// The C half's way into the bridge. No exception passes.

#include <algorithm>

#include "mca/selection.hpp"
#include "mpi/parameters.hpp"
#include "opal/log.hpp"
#include "opal/topology.hpp"
#include "openmpi/btl/bridge.hpp"
#include "openmpi/parameters.hpp"

using namespace farside;
using namespace farside::openmpi;

namespace {

// Not a smart pointer: a process that exits without MPI_Finalize has nothing to wait for.
Bridge* bridge = nullptr;

mca::Parameters parameters_of(std::string_view name) {
    if (name == "uct") return btl::uct::parameters::all;
    if (name == "verbs") return btl::verbs::parameters::all;
    return btl::ofi::parameters::all;
}

BridgePeer& peer_of(farside_btl_peer* peer) { return *reinterpret_cast<BridgePeer*>(peer); }

/// What `call` returns, or else zero, with a message.
template <class Call, class Result = std::invoke_result_t<Call>>
Result guarded(Call call) noexcept {
    Result result{};
    attempt([&] { result = call(); });
    return result;
}

}  // namespace

void farside_btl_register_parameters(const char* name) { register_parameters(parameters_of(name)); }

bool farside_btl_is_named(const char* name) {
    return guarded([&] { return mca::ComponentList(btl_list()).names(name); });
}

bool farside_btl_has_fallback(const char* name) {
    return guarded([&] {
        constexpr std::array<std::string_view, 4> networks{"verbs", "uct", "ofi", "tcp"};
        const mca::ComponentList list(btl_list());
        return std::any_of(
            std::ranges::find(networks, name), networks.end(),
            [&](std::string_view other) { return other != name && list.names(other); });
    });
}

void farside_btl_warn_unused(const char* name, const char* pml) {
    attempt([&] {
        warn(concat("\"--mca btl ", btl_list(), "\" names ", name,
                    ", but sends and collectives don't use it, because the PML is ", pml,
                    ".\nWindows still may. Add \"--mca pml ob1\" to run the whole job over it."));
    });
}

bool farside_btl_start(const farside_btl_settings* settings, farside_btl_offer* offer) {
    return guarded([&] {
        const char* name = settings->name;
        adopt_openmpi_settings();
        register_parameters(mca::parameters::all);
        openmpi::warn_of_unknown_parameters(concat("btl_", name, "_"), parameters_of(name));
        try {
            offer->priority = btl::load_component(name).priority();
            bridge = new Bridge(*settings);
        } catch (const Error& error) {
            if (settings->speaks_for_node) {
                warn(concat("\"--mca btl ", btl_list(), "\" names ", name,
                            ", which can't start on ", host_name(), ":\n", error.what()));
            }
            return false;
        }
        *offer = bridge->offer();
        return true;
    });
}

void farside_btl_stop() { delete std::exchange(bridge, nullptr); }

void farside_btl_check_with(const void* address, size_t size, bool is_parent) {
    if (bridge)
        attempt([&] {
            bridge->check_with({static_cast<const std::byte*>(address), size}, is_parent);
        });
}

bool farside_btl_has_all_reports() { return !bridge || bridge->has_all_reports(); }

void farside_btl_end_check(bool works) {
    if (bridge) attempt([&] { bridge->end_check(works); });
}

farside_btl_peer* farside_btl_connect(const farside_btl_process* process) {
    if (!bridge) return nullptr;
    return guarded([&] { return reinterpret_cast<farside_btl_peer*>(bridge->connect(*process)); });
}

farside_btl_message farside_btl_allocate(farside_btl_peer* peer, size_t size) {
    const auto message =
        guarded([&] { return std::optional(bridge->allocate(peer_of(peer), size)); });
    // Nothing is out that could come back, so ob1 would try for ever.
    if (!message) farside_btl_abort();
    return message.value_or(farside_btl_message{});
}

void farside_btl_release(void* id) { bridge->release(*static_cast<Message*>(id)); }

void farside_btl_send(void* id, uint8_t tag, size_t size) {
    bridge->send(*static_cast<Message*>(id), tag, size);
}

void* farside_btl_expose(farside_btl_peer* peer, void* start, size_t size) {
    return guarded([&]() -> void* {
        try {
            return bridge->expose(peer_of(peer), static_cast<std::byte*>(start), size);
        } catch (const Error& error) {
            explain(Topic::btl, size, " bytes go as messages: ", error.what());
            return nullptr;
        }
    });
}

void farside_btl_deregister(void* handle) { bridge->deregister(handle); }

bool farside_btl_start_transfer(farside_btl_peer* peer, const farside_btl_transfer* request) {
    return guarded([&] {
        bridge->transfer(peer_of(peer), *request);
        return true;
    });
}

int farside_btl_progress() { return bridge ? bridge->progress() : 0; }
