#include "mca/port/wire.hpp"

namespace farside::btl {
namespace {

struct BundleHeader {
    std::uint64_t number;
    std::uint64_t parts;
};

/// Parts are padded, so that each is as well aligned as the whole.
struct PartHeader {
    std::uint32_t length;
    std::uint32_t roles;
};
constexpr std::size_t part_alignment = 8;

void extend(Bytes& bytes, ByteView more) {
    const std::size_t start = bytes.size();
    bytes.resize(round_up(start + more.size(), part_alignment));
    if (!more.empty()) std::memcpy(&bytes[start], more.data(), more.size());
}

}  // namespace

Bytes encode(const Bundle& bundle) {
    Bytes bytes;
    extend(bytes, bytes_of(BundleHeader{bundle.number, bundle.parts.size()}));
    for (const Bundle::Part& part : bundle.parts) {
        extend(bytes,
               bytes_of(PartHeader{static_cast<std::uint32_t>(part.bytes.size()), part.roles}));
        extend(bytes, part.bytes);
    }
    return bytes;
}

std::optional<Bundle> decode_bundle(ByteView bytes) {
    if (bytes.size() < sizeof(BundleHeader)) return std::nullopt;
    const auto header = load<BundleHeader>(bytes.data());
    bytes = bytes.subspan(sizeof header);

    Bundle bundle{.number = header.number, .parts = {}};
    while (bundle.parts.size() < header.parts) {
        if (bytes.size() < sizeof(PartHeader)) return std::nullopt;
        const auto part = load<PartHeader>(bytes.data());
        bytes = bytes.subspan(sizeof part);
        const std::size_t padded = round_up(part.length, part_alignment);
        if (bytes.size() < padded) return std::nullopt;
        bundle.parts.push_back({static_cast<std::uint8_t>(part.roles), bytes.first(part.length)});
        bytes = bytes.subspan(padded);
    }
    if (!bytes.empty()) return std::nullopt;
    return bundle;
}

}  // namespace farside::btl
