#include "osc_rdma/route/process_table.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "opal/log.hpp"
#include "osc_rdma/route/router.hpp"

namespace farside::osc {
namespace {

/// At the start of each entry of addresses.
struct RouteSizes {
    std::uint32_t address;
    std::uint32_t directory_key;
};

}  // namespace

std::string Identity::describe() const {
    const char* text = std::data(node_name);
    return concat("rank ", world_rank, " (",
                  std::string_view(text, strnlen(text, sizeof node_name)), ")");
}

Bytes Route::encode() const {
    if (address.empty()) return {};
    Bytes entry(round_up(sizeof(RouteSizes) + address.size() + directory_key.size(), 8));
    store(entry.data(), RouteSizes{static_cast<std::uint32_t>(address.size()),
                                   static_cast<std::uint32_t>(directory_key.size())});
    std::ranges::copy(directory_key, std::ranges::copy(address, &entry[sizeof(RouteSizes)]).out);
    return entry;
}

ProcessTable::ProcessTable(std::span<const Identity> identities, bool shares_memory)
    : shares_memory(shares_memory), size_(identities.size()) {
    std::vector<std::uint32_t> order(round_up(size_, 2));  // keeps the next column aligned
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(std::span(order).first(size_), {},
                      [&](std::uint32_t index) { return identities[index].name; });
    for (const ByteView column : {std::as_bytes(identities), std::as_bytes(std::span(order))})
        columns_.push_back({nullptr, {column.begin(), column.end()}});
}

std::optional<std::uint32_t> ProcessTable::find(std::uint64_t name) const noexcept {
    const std::span order(reinterpret_cast<const std::uint32_t*>(columns_[1].bytes.data()), size_);
    const auto name_of = [&](std::uint32_t index) { return identity(index).name; };
    const auto found = std::ranges::lower_bound(order, name, {}, name_of);
    return found != order.end() && name_of(*found) == name ? std::optional(*found) : std::nullopt;
}

std::optional<Route> ProcessTable::route(std::uint32_t index, const Transport& transport) const {
    const auto column = std::ranges::find(columns_, &transport, &Column::transport);
    if (column == columns_.end() || !transport.port) return std::nullopt;
    const ByteView entry = column->bytes.subspan(column->bytes.size() / size_ * index);
    const auto sizes = load<RouteSizes>(entry.data());
    const ByteView address = entry.subspan(sizeof sizes, sizes.address);
    if (address.empty() || !transport.port->reaches(address)) return std::nullopt;
    return Route{const_cast<Transport*>(&transport), address,
                 entry.subspan(sizeof sizes + sizes.address, sizes.directory_key)};
}

std::shared_ptr<const std::vector<std::uint32_t>> ProcessTable::intern(
    std::vector<std::uint32_t> indices) {
    constexpr std::size_t most_remembered = 16;
    std::erase_if(interned_, [](const auto& each) { return each.expired(); });
    for (const auto& each : interned_) {
        if (auto known = each.lock(); known && *known == indices) return known;
    }
    if (interned_.size() == most_remembered) interned_.erase(interned_.begin());
    auto made = std::make_shared<const std::vector<std::uint32_t>>(std::move(indices));
    interned_.emplace_back(made);
    return made;
}

void ProcessTable::add_addresses(Transport& transport, Bytes entries) {
    columns_.push_back({&transport, std::move(entries)});
    if (!transport.is_shared_memory()) networks_.push_back(&transport);
}

void ProcessTable::drop_addresses(const Transport& transport) noexcept {
    std::erase_if(columns_, [&](const Column& column) { return column.transport == &transport; });
    std::erase(networks_, &transport);
}

std::size_t ProcessTable::total_size() const noexcept {
    std::size_t total = 0;
    for (const Column& column : columns_) total += column.bytes.size();
    return total;
}

SharedAddress ProcessTable::publish(SharedMemory& arena) {
    if (!is_large()) return {};
    published_ = Allocation(&arena, total_size(), Allocation::Contents::any);
    std::byte* next = published_.data();
    for (const Column& column : columns_) next = std::ranges::copy(column.bytes, next).out;
    return published_.address();
}

void ProcessTable::complete(SharedMemory* arena, const SharedAddress& published) noexcept try {
    is_complete_ = true;
    published_.quarantine();  // the node's other ranks may outlive this engine
    if (!published) return;
    mapping_ = arena->map(published, total_size());
    const std::byte* next = mapping_.get();
    for (Column& column : columns_) {
        column.bytes = {next, column.bytes.size()};
        column.own = Bytes();
        next += column.bytes.size();
    }
} catch (const std::exception& error) {
    explain(Topic::osc, "this rank keeps a table of processes of its own: ", error.what());
}

}  // namespace farside::osc
