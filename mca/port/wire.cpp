#include "mca/port/wire.hpp"

namespace farside::btl {
namespace {

struct ListHeader {
    std::uint64_t number;
    std::uint32_t parts;
    std::uint32_t local_rank;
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

Bytes encode(const RailList& list) {
    Bytes bytes;
    extend(bytes, bytes_of(ListHeader{list.number, static_cast<std::uint32_t>(list.parts.size()),
                                      list.local_rank}));
    for (const RailList::Part& part : list.parts) {
        extend(bytes,
               bytes_of(PartHeader{static_cast<std::uint32_t>(part.bytes.size()), part.roles}));
        extend(bytes, part.bytes);
    }
    return bytes;
}

std::optional<RailList> decode_rail_list(ByteView bytes) {
    if (bytes.size() < sizeof(ListHeader)) return std::nullopt;
    const auto header = load<ListHeader>(bytes.data());
    bytes = bytes.subspan(sizeof header);

    RailList list{.number = header.number, .parts = {}, .local_rank = header.local_rank};
    while (list.parts.size() < header.parts) {
        if (bytes.size() < sizeof(PartHeader)) return std::nullopt;
        const auto part = load<PartHeader>(bytes.data());
        bytes = bytes.subspan(sizeof part);
        const std::size_t padded = round_up(part.length, part_alignment);
        if (bytes.size() < padded) return std::nullopt;
        list.parts.push_back({static_cast<std::uint8_t>(part.roles), bytes.first(part.length)});
        bytes = bytes.subspan(padded);
    }
    if (!bytes.empty()) return std::nullopt;
    return list;
}

}  // namespace farside::btl
