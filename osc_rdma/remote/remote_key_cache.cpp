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

void RemoteKeyCache::revoke(std::int64_t start) {
    channel_.tell({.subject = Subject::revocation}, bytes_of(start));
    ++revocations_;
}

void RemoteKeyCache::on_message(Subject subject, ByteView body) {
    switch (subject) {
        case Subject::key_query: return answer(wire::take<wire::KeyQuery>(body));
        case Subject::key: {
            const auto [low, high] = wire::take<wire::RemoteRegion>(body);
            if (answers_++ == queries_ || low < 0 || low > high) wire::malformed("key");
            return low == high ? void() : add({low, high}, body);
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
    channel_.tell({.subject = Subject::key},
                  bytes_of(wire::RemoteRegion{region->bounds.low, region->bounds.high}),
                  exposure ? exposure->key : ByteView());
}

}  // namespace farside::osc
