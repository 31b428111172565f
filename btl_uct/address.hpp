#pragma once

#include <cstdint>
#include <optional>

#include "mca/oob.hpp"
#include "opal/bytes.hpp"

namespace farside::btl::uct {

/// Where one UCT interface is.
struct InterfaceAddress {
    ByteView device;
    ByteView interface;
};

/// A context's address, as a view of its packed form.
struct Address {
    struct Identity {
        std::uint64_t secret;
        std::uint64_t node;
        std::uint32_t transport;  ///< its index in `transports`
        std::uint32_t max_message;
        oob::Address oob;
    };

    Identity identity;
    InterfaceAddress main;
    InterfaceAddress auxiliary;  ///< empty unless the transport needs a handshake

    [[nodiscard]] Bytes pack() const;
    /// Nothing if `packed` is malformed.
    static std::optional<Address> parse(ByteView packed) noexcept;
};

/// Appends `field` behind its length.
void append_field(Bytes& to, ByteView field);
/// Removes from the front of `from` what append_field() wrote; nothing if it is cut short.
std::optional<ByteView> take_field(ByteView& from) noexcept;

}  // namespace farside::btl::uct
