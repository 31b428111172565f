#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "btl_ofi/library.hpp"

namespace farside::btl::ofi {

/// What we know of a provider beyond what it says of itself.
struct Provider {
    enum class Kind : std::uint8_t { sockets, verbs, shared_memory, cxi, efa, omni_path, other };

    /// `name` is as the library or a user writes it: "tcp", "verbs;ofi_rxm".
    explicit Provider(std::string_view name);

    /// `net`, which became `tcp` in 1.18. It refuses a post only for want of a connection.
    [[nodiscard]] bool native_sockets() const { return kind == Kind::sockets && !over_rxm; }
    /// Whether it reaches memory through the kernel's copies, and so pins none.
    [[nodiscard]] bool in_software() const {
        return kind == Kind::sockets || kind == Kind::shared_memory;
    }
    /// Whether a write completes as soon as the target's adapter has it, whatever the flags ask.
    /// A read behind it waits until it is in memory.
    [[nodiscard]] bool confirms_by_read() const { return kind == Kind::verbs; }
    /// Whether it would register a buffer by itself, through a cache that may be stale, unless
    /// we register it first.
    [[nodiscard]] bool registers_implicitly() const { return kind == Kind::cxi || core == "opx"; }
    /// Whether there are times when it can't tell a stopped peer from a lost one.
    [[nodiscard]] bool needs_stop_detector() const {
        return kind == Kind::verbs || kind == Kind::omni_path || kind == Kind::other;
    }

    std::string core;  ///< the name without utility providers
    Kind kind = Kind::other;
    bool over_rxm = false;
};

/// The provider's reliable datagram endpoints, with as many optional features and as few demands
/// as it allows. Empty if it has none that will do. Needs a SetupScope.
std::vector<Handle<fi_info>> find_endpoints(std::string_view provider_name);

}  // namespace farside::btl::ofi
