#include "osc_rdma/remote/remote_key_cache.hpp"

#include "opal/log.hpp"

namespace farside::osc {

using wire::Subject;

const RemoteKeyCache::RemoteRegion* RemoteKeyCache::find(std::int64_t offset) const noexcept {
    const auto next = regions_.upper_bound(offset);
    if (next == regions_.begin()) return nullptr;
    const RemoteRegion& region = std::prev(next)->second;
    return offset < region.bounds.high ? &region : nullptr;
}

void RemoteKeyCache::query(std::int64_t offset) {
    channel_.tell({.subject = Subject::key_query},
                  bytes_of(wire::KeyQuery{offset, channel_.link().transport.index}));
    const std::uint64_t query = ++queries_;
    channel_.wait_until([&] { return answers_ >= query; });
}

Ref<btl::RemoteMemory> RemoteKeyCache::import(ByteView key) try {
    if (key.empty()) return {};
    return channel_.link().port.import(channel_.link().peer, key);
} catch (const Error& error) {
    explain(Topic::osc, channel_.describe_peer(),
            " will be reached by messages, not by RDMA: ", error.what());
    return {};
}

void RemoteKeyCache::add(Interval bounds, ByteView key) {
    regions_.try_emplace(bounds.low, RemoteRegion{bounds, !key.empty(), import(key)});
}

std::byte* RemoteKeyCache::map(Interval wanted, accelerator::Device& device) {
    auto* region = const_cast<RemoteRegion*>(find(wanted.low));
    if (!region || !region->handle || !region->bounds.holds(wanted)) return nullptr;
    if (!region->mapping) {
        region->mapping = device.import_memory(*region->handle);
        region->mapped_by = &device;
    }
    if (!region->mapping) {
        explain(Topic::osc, "the GPU memory of ", channel_.describe_peer(),
                " will be reached by messages, since its IPC handle doesn't open here");
        region->handle.reset();
    }
    return region->mapping && region->mapped_by == &device
               ? displaced(region->mapping.get(), wanted.low - region->bounds.low)
               : nullptr;
}

void RemoteKeyCache::unmap_all() noexcept {
    for (auto& [start, region] : regions_) region.mapping.reset();
}

void RemoteKeyCache::revoke(std::int64_t start) {
    channel_.tell({.subject = Subject::revocation}, bytes_of(start));
    ++revocations_;
}

void RemoteKeyCache::on_message(const wire::Header& header, ByteView body) {
    switch (header.subject) {
        case Subject::key_query: return answer(wire::take<wire::KeyQuery>(body));
        case Subject::key: {
            const auto [low, high] = wire::take<wire::RemoteRegion>(body);
            if (answers_++ == queries_ || low < 0 || low > high) wire::malformed("key");
            if (low == high) return;
            if ((header.flags & wire::is_ipc_handle) == 0) return add({low, high}, body);
            regions_.try_emplace(
                low,
                RemoteRegion{{low, high}, false, {}, wire::take<accelerator::IpcHandle>(body)});
            return;
        }
        case Subject::revocation:
            regions_.erase(wire::take<std::int64_t>(body));
            return channel_.tell({.subject = Subject::key_dropped});
        default:
            if (revocations_-- == 0) wire::malformed("a key that wasn't revoked");
    }
}

void RemoteKeyCache::answer(const wire::KeyQuery& query) {
    Regions::Region* region = memory_.regions().find(query.offset);
    if (!region)
        return channel_.tell({.subject = Subject::key}, bytes_of(wire::RemoteRegion{0, 0}));

    Transport* transport = channel_.engine().router().find_transport(query.transport);
    const btl::Exposure* exposure = transport && channel_.engine().settings().rdma
                                        ? memory_.expose(*region, *transport)
                                        : nullptr;
    if (channel_.dynamic()) region->key_holders.insert(channel_.peer());
    const wire::RemoteRegion bounds{region->bounds.low, region->bounds.high};
    if (accelerator::Device* device = region->location.device;
        device && channel_.link().transport.is_shared_memory()) {
        if (const auto handle = device->export_memory(displaced(memory_.base(), bounds.low))) {
            return channel_.tell({.subject = Subject::key, .flags = wire::is_ipc_handle},
                                 bytes_of(bounds), bytes_of(*handle));
        }
    }
    channel_.tell({.subject = Subject::key}, bytes_of(bounds),
                  exposure ? exposure->key : ByteView());
}

}  // namespace farside::osc
