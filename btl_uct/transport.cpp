#include "btl_uct/transport.hpp"

#include <unistd.h>

#include "mca/envelope.hpp"
#include "opal/error.hpp"

namespace farside::btl::uct {
namespace {

constexpr std::size_t tcp_message = 64 << 10;

/// UCX takes a setting under several prefixes: UCX_RC_VERBS_NAME, UCX_IB_NAME, UCX_NAME.
bool user_has_set(std::string_view name) {
    const std::string ending = concat("_", name);
    for (char** entry = environ; *entry; ++entry) {
        const std::string_view text = *entry;
        if (text.starts_with("UCX_") && text.substr(0, text.find('=')).ends_with(ending)) {
            return true;
        }
    }
    return false;
}

[[noreturn]] void refuse_version(std::string_view setting) {
    fail(Status::unsupported, "this version of UCX doesn't accept the setting UCX_",
         std::string(setting), "; use another version, or another BTL");
}

/// For what a guarantee rests on.
void require(void* config, std::string_view prefix, const char* name, const char* value) {
    if (!compat::modify(config, prefix, name, value)) refuse_version(concat(prefix, name));
}

/// For tuning, where the user has the last word.
void prefer(void* config, std::string_view prefix, const char* name, const char* value) {
    if (!user_has_set(name)) compat::modify(config, prefix, name, value);
}

}  // namespace

void configure(const Transport& transport, uct_md_config_t* domain) {
    if (transport.component == "posix") {
        // Files are unlinked as soon as they are made, so that no exit leaves them behind.
        require(domain, "POSIX_", "USE_PROC_LINK", "y");
    } else if (transport.family == Family::infiniband) {
        if (!compat::disable_registration_cache(domain)) refuse_version("IB_REG_METHODS");
        // Relaxed ordering stays as UCX has it: on where the processor gains or the firmware
        // demands it. It lets writes pass writes, but never the read that confirms them.
    }
}

void configure(const Transport& transport, uct_iface_config_t* interface) {
    switch (transport.family) {
        case Family::shared_memory: prefer(interface, "MM_", "RX_BUFS_GROW", "128"); break;
        case Family::cross_memory: break;
        case Family::infiniband:
            // UCX's own sizes pin 40 MB an interface.
            prefer(interface, "IB_", "TX_BUFS_GROW", "256");
            if (&transport == &auxiliary_transport) {
                prefer(interface, "IB_", "RX_QUEUE_LEN", "256");
                // On Soft-RoCE this check drops every packet. Envelopes keep strangers out.
                prefer(interface, "UD_", "ETH_DGID_CHECK", "n");
                // A year. UCX would take a stopped peer for dead; Handshake keeps the time instead.
                require(interface, "UD_", "TIMEOUT", "525600m");
            } else if (!transport.is_dc()) {  // whose one queue serves the peers of a large job
                prefer(interface, "IB_", "RX_QUEUE_LEN", "1023");
                // Soft-RoCE takes UCX's 7 for no limit, and would never report a dead peer.
                prefer(interface, "RC_", "RETRY_COUNT", "6");
            }
            break;
        case Family::sockets:
            // Messages above the send segment go straight from their fragments, so it stays small.
            require(interface, "TCP_", "TX_SEG_SIZE", "8k");
            require(interface, "TCP_", "RX_SEG_SIZE",
                    concat(sizeof(Envelope) + tcp_message).c_str());
            require(interface, "TCP_", "CONN_NB", "y");
            break;
    }
}

}  // namespace farside::btl::uct
