#pragma once

// The only file that includes UCX, and the only one that knows how its versions differ.

#include <ucs/async/async_fwd.h>
#include <ucs/debug/log_def.h>
#include <uct/api/uct.h>

#include <string_view>

#include "opal/text.hpp"

namespace farside::btl::uct::compat {

/// Sets UCX_<prefix><name> in one configuration. Early versions take a table's own fields without
/// its prefix, and later ones with it. Returns false if this version has no such setting.
inline bool modify(void* config, std::string_view prefix, const char* name, const char* value) {
    return uct_config_modify(config, concat(prefix, name).c_str(), value) == UCS_OK ||
           uct_config_modify(config, name, value) == UCS_OK;
}

/// Whether memory must be shown to the domain before use. tcp and cma need no such thing, though
/// before 1.19 they claim to register it.
inline bool needs_handles(const uct_md_attr_t& domain) {
    return (domain.cap.flags & UCT_MD_FLAG_NEED_MEMH) != 0 || domain.rkey_packed_size > 0;
}

/// Before 1.16 the InfiniBand domain caches registrations, and hooks mmap to notice when they go
/// stale. The hooks miss raw system calls, and a cached key outlives its region.
inline bool disable_registration_cache([[maybe_unused]] uct_md_config_t* config) {
#if UCT_API < UCT_VERSION(1, 16)
    return modify(config, "IB_", "REG_METHODS", "direct");
#else
    return true;
#endif
}

}  // namespace farside::btl::uct::compat
