#include "btl_uct/address.hpp"

namespace farside::btl::uct {

using FieldLength = std::uint16_t;

void append_field(Bytes& to, ByteView field) {
    const std::size_t at = to.size();
    to.resize(at + sizeof(FieldLength));
    store(&to[at], static_cast<FieldLength>(field.size()));
    to.insert(to.end(), field.begin(), field.end());
}

std::optional<ByteView> take_field(ByteView& from) noexcept {
    if (from.size() < sizeof(FieldLength)) return std::nullopt;
    const std::size_t length = load<FieldLength>(from.data());
    const ByteView rest = from.subspan(sizeof(FieldLength));
    if (rest.size() < length) return std::nullopt;
    from = rest.subspan(length);
    return rest.first(length);
}

Bytes Address::pack() const {
    Bytes packed(sizeof identity);
    store(packed.data(), identity);
    for (const ByteView field :
         {main.device, main.interface, auxiliary.device, auxiliary.interface}) {
        append_field(packed, field);
    }
    return packed;
}

std::optional<Address> Address::parse(ByteView packed) noexcept {
    if (packed.size() < sizeof(Identity)) return std::nullopt;
    Address address{load<Identity>(packed.data()), {}, {}};
    ByteView rest = packed.subspan(sizeof(Identity));
    for (ByteView* field : {&address.main.device, &address.main.interface,
                            &address.auxiliary.device, &address.auxiliary.interface}) {
        const std::optional<ByteView> taken = take_field(rest);
        if (!taken) return std::nullopt;
        *field = *taken;
    }
    if (!rest.empty() || address.main.device.empty()) return std::nullopt;
    return address;
}

}  // namespace farside::btl::uct
