#include "insight/check/unfinished.hpp"

#include "insight/check/buffer.hpp"

namespace farside::insight {
namespace {

constexpr std::size_t most_blocks_kept = 1U << 19U;
constexpr auto anyone = [](const IssuedOperation& /*operation*/) { return true; };
constexpr std::string_view complete_the_first =
    "\nComplete the first, with a flush or the end of its epoch, before the second.";

}  // namespace

Unfinished::~Unfinished() {
    const std::lock_guard guard(findings_.mutex);
    for (const auto& [rank, target] : targets_) forget(target);
}

void Unfinished::add(IssuedOperation operation, bool keep) {
    if (const auto known = targets_.find(operation.rank);
        known != targets_.end() && !targets_are_ordered)
        check_target(operation, known->second);
    check_buffers(operation);
    if (!keep || operation.blocks() == 0) return;
    if (findings_.blocks_kept + operation.blocks() > most_blocks_kept) {
        return findings_.report("the checker is full", "", [&] {
            return concat(": rank ", findings_.world_rank, " has over ", most_blocks_kept,
                          " unfinished blocks, so it may miss races among further ones.");
        });
    }
    Target& target = targets_[operation.rank];
    IssuedOperation& kept = target.operations.emplace_back(std::move(operation));
    findings_.blocks_kept += kept.blocks();
    target.accesses.add(kept.target, kept);
    findings_.buffers.add(kept.source, kept);
    findings_.buffers.add(kept.result, kept);
    kept.source_print = fingerprint(kept.source.blocks);
    kept.result_print = fingerprint(kept.result.blocks);
    if (!kept.excused) forbid(kept.result.blocks);
}

void Unfinished::check_target(const IssuedOperation& operation, const Target& target) {
    const auto conflict = target.accesses.find(operation.target, anyone);
    if (!conflict) return;
    const std::string uses =
        use_in_words(findings_.world_rank, conflict->other->target.use,
                     conflict->other->statement.in_words()) +
        use_in_words(findings_.world_rank, operation.target.use, operation.statement.in_words());
    findings_.report("race on ", uses, [&] {
        return concat(window_.label().in_words(), ", at ",
                      bytes_in_words(conflict->bytes, dynamic_), " of rank ",
                      window_.member(operation.rank).world_rank, ":", uses,
                      conflict->both_atomic ? unlike_elements : complete_the_first);
    });
}

void Unfinished::check_buffers(IssuedOperation& operation) {
    for (const Access* access : {&operation.result, &operation.source}) {
        const auto conflict = findings_.buffers.find(*access, anyone);
        if (!conflict) continue;
        IssuedOperation& other = *conflict->other;
        other.excused = operation.excused = true;
        const bool other_writes =
            std::ranges::any_of(other.result.blocks, [&](const ByteRange& block) {
                return block.low < conflict->bytes.high && conflict->bytes.low < block.high;
            });
        const std::string uses =
            use_in_words(findings_.world_rank, other_writes ? Use::write : Use::read,
                         other.statement.in_words()) +
            use_in_words(findings_.world_rank, access->use, operation.statement.in_words());
        return findings_.report("race on a local buffer", uses, [&] {
            return concat(" of operations on ", window_.label().in_words(), ", at ",
                          bytes_in_words(conflict->bytes, true), ":", uses, complete_the_first);
        });
    }
}

void Unfinished::complete(std::optional<int> rank, const Statement& by) {
    const auto [first, last] =
        rank ? targets_.equal_range(*rank) : std::pair(targets_.begin(), targets_.end());
    for (auto each = first; each != last; each = targets_.erase(each)) {
        forget(each->second);
        for (const IssuedOperation& operation : each->second.operations)
            attempt([&] { check_untouched(operation, by); });
    }
}

void Unfinished::check_untouched(const IssuedOperation& operation, const Statement& by) {
    if (operation.excused) return;
    const bool source_changed = fingerprint(operation.source.blocks) != operation.source_print;
    if (!source_changed && fingerprint(operation.result.blocks) == operation.result_print) return;
    const std::vector<ByteRange>& blocks =
        (source_changed ? operation.source : operation.result).blocks;
    const ByteRange extent{std::ranges::min(blocks, {}, &ByteRange::low).low,
                           std::ranges::max(blocks, {}, &ByteRange::high).high};
    findings_.report("a buffer changed too soon", operation.statement.in_words(), [&] {
        return concat(", in an operation on ", window_.label().in_words(), ", within ",
                      bytes_in_words(extent, true), ":",
                      use_in_words(findings_.world_rank, source_changed ? Use::read : Use::write,
                                   operation.statement.in_words()),
                      "\nand changes or frees them before that is completed, in ", by.in_words());
    });
}

void Unfinished::forget(const Target& target) noexcept {
    for (const IssuedOperation& operation : target.operations) {
        permit(operation.result.blocks);
        findings_.buffers.remove(operation.source, operation);
        findings_.buffers.remove(operation.result, operation);
        findings_.blocks_kept -= operation.blocks();
    }
}

}  // namespace farside::insight
