#include "btl_sm/joint_copy.hpp"

#include <algorithm>

#include "btl_sm/memory/arena.hpp"

namespace farside::btl::sm {
namespace {

/// Large enough to hide a system call, small enough for both sides to finish at about one time.
std::size_t chunk_size(std::size_t size) noexcept {
    constexpr std::size_t least = 32U << 10U;
    constexpr std::size_t most = 256U << 10U;
    return std::clamp(round_up(size / 8, least), least, most);
}

std::uint32_t chunk_count(std::size_t size) noexcept {
    return static_cast<std::uint32_t>((size + chunk_size(size) - 1) / chunk_size(size));
}

Copy chunks_of(const Copy& whole, std::uint32_t first, std::uint32_t end) noexcept {
    const std::size_t size = whole.local.size();
    const std::size_t from = std::min(first * chunk_size(size), size);
    return whole.part(from, std::min(end * chunk_size(size), size) - from);
}

}  // namespace

void JointCopy::offer(const Copy& transfer, const Key& key, std::uint64_t offset) noexcept {
    const auto local = transfer.local;
    const Location origin{reinterpret_cast<std::uintptr_t>(local.data()),
                          Arena::instance().viewable_address(local.data(), local.size())};
    job_ = {key, offset, local.size(), origin, transfer.direction};
    const std::uint32_t chunks = chunk_count(local.size());
    settled_from_.store(chunks, std::memory_order_relaxed);
    unclaimed_.store({0, chunks});
}

Failure JointCopy::work(const Copy& transfer, PeerMemory& target) noexcept {
    const std::uint32_t chunks = chunk_count(transfer.local.size());
    Failure failure;
    Range range = unclaimed_.load();
    while (range.front < std::min(range.back, chunks)) {
        // A target that is absent half way through may stay so: save the remaining system calls.
        const bool take_all = failure || (range.back == chunks && range.front >= chunks / 2);
        const std::uint32_t end = take_all ? range.back : range.front + 1;
        if (!unclaimed_.compare_exchange_weak(range, {end, range.back})) continue;
        if (!failure) failure = target.copy(chunks_of(transfer, range.front, end));
        range = unclaimed_.load();
    }
    return failure;
}

bool JointCopy::is_settled() const noexcept {
    return settled_from_.load() == unclaimed_.load().back;
}

Copy JointCopy::target_share(const Copy& transfer) const noexcept {
    return chunks_of(transfer, unclaimed_.load().back, chunk_count(transfer.local.size()));
}

void JointCopy::assist(PeerMemory& origin, std::uint64_t secret) noexcept {
    Range range = unclaimed_.load();
    // The origin may follow one transfer with the next, but progress must return.
    constexpr unsigned max_chunks = 64;
    for (unsigned done = 0; done < max_chunks && range.front < range.back && !was_fumbled();) {
        const std::uint32_t chunk = range.back - 1;
        if (!unclaimed_.compare_exchange_weak(range, {range.front, chunk})) continue;
        if (!copy_for_origin(Job(job_), chunk, origin, secret)) fumbled_.store(true);
        settled_from_.store(chunk);
        range = unclaimed_.load();
        ++done;
    }
}

bool JointCopy::copy_for_origin(const Job& job, std::uint32_t chunk, PeerMemory& origin,
                                std::uint64_t secret) noexcept try {
    Arena& arena = Arena::instance();
    if (!arena.owns(job.key.seal) ||
        arena.object_at<Seal>(job.key.seal).load() != job.key.digest(secret) ||
        !job.key.holds(job.offset, job.size) || chunk >= chunk_count(job.size)) {
        return false;
    }
    auto* start = reinterpret_cast<std::byte*>(job.key.start.pointer + job.offset);
    const Copy mirrored{
        job.direction == Direction::to_peer ? Direction::from_peer : Direction::to_peer,
        {start, job.size},
        job.origin.pointer,
        origin.map(job.origin, job.size)};
    return !origin.copy(chunks_of(mirrored, chunk, chunk + 1));
} catch (const std::exception&) {
    return false;
}

}  // namespace farside::btl::sm
