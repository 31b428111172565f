#include "osc_rdma/window/attachments.hpp"

#include <algorithm>

#include "opal/log.hpp"

namespace farside::osc {
namespace {

void set_entry(Directory& directory, std::uint32_t index, const Directory::Entry& value) noexcept {
    Directory::Entry& entry = directory.entries[index];
    std::atomic_ref(entry.low).store(value.low, std::memory_order_release);
    std::atomic_ref(entry.high).store(value.high, std::memory_order_release);
    std::atomic_ref(entry.place).store(value.place, std::memory_order_release);
}

}  // namespace

void Attachments::publish(Interval bounds) noexcept try {
    const SharedMemory* arena = memory_.arena();
    if (!arena || bounds.low == bounds.high) return;
    const auto address =
        arena->locate(displaced<std::byte>(nullptr, bounds.low), bounds.high - bounds.low);
    if (!address) return;

    Directory& directory = memory_.directory();
    auto* segment = std::ranges::find_if(directory.segments, [&](const SharedAddress& known) {
        return !known || known.segment == address->segment;
    });
    const std::uint32_t count = directory.count;
    if (segment == directory.segments.end() || count == Directory::capacity) return;
    if (!*segment) *segment = {address->segment, address->owner, 0};

    const std::uint32_t index = directory.entries_up_to(bounds.low);
    const auto number = static_cast<std::uint64_t>(segment - directory.segments.begin());
    ++directory.version;
    for (std::uint32_t next = count; next > index; --next)
        set_entry(directory, next, directory.at(next - 1));
    set_entry(directory, index,
              {bounds.low, bounds.high, address->offset * Directory::max_segments + number});
    ++directory.count;
    ++directory.version;
} catch (const std::exception& error) {
    explain(Topic::osc, "a region will be reached by messages: ", error.what());
}

void Attachments::withdraw(std::int64_t start) noexcept {
    if (!memory_.control().has_directory) return;
    Directory& directory = memory_.directory();
    std::uint32_t next = directory.entries_up_to(start);
    if (next == 0 || directory.at(next - 1).low != start) return;
    ++directory.version;
    for (; next < directory.count; ++next) set_entry(directory, next - 1, directory.at(next));
    --directory.count;
    ++directory.version;
}

std::byte* Attachments::look_up(WindowPeer& peer, Interval wanted) try {
    if (cannot_map_) return nullptr;
    std::unique_ptr<DirectoryView>& view = peer.directory;
    if (!view) {
        std::byte* directory = memory_.map(peer.control->directory, sizeof(Directory));
        view = std::make_unique<DirectoryView>(*reinterpret_cast<Directory*>(directory));
    }
    const Directory::Place place = view->directory.find(wanted.low, wanted.high);
    if (place == Directory::nowhere) return nullptr;
    const std::size_t index = place % Directory::max_segments;
    if (!view->segments[index])
        view->segments[index] = memory_.map(view->directory.segments[index], 0);
    return view->segments[index].load() + place / Directory::max_segments;
} catch (const Error& error) {
    explain(Topic::osc, "attached memory will be reached by messages: ", error.what());
    cannot_map_ = true;
    return nullptr;
}

}  // namespace farside::osc
