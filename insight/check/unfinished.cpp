#include "insight/check/unfinished.hpp"

#include "insight/check/buffer.hpp"

namespace farside::insight {
namespace {

constexpr std::size_t most_blocks_kept = 1U << 19U;
constexpr auto anyone = [](const Deed& /*deed*/) { return true; };
constexpr std::string_view complete_the_first =
    "\nComplete the first, with a flush or the end of its epoch, before the second.";

}  // namespace

Unfinished::~Unfinished() {
    const std::lock_guard guard(book_.mutex);
    for (const auto& [rank, target] : targets_) forget(target);
}

void Unfinished::add(Deed deed, bool keep) {
    if (const auto known = targets_.find(deed.rank);
        known != targets_.end() && !targets_are_ordered)
        check_target(deed, known->second);
    check_buffers(deed);
    if (!keep || deed.blocks() == 0) return;
    if (book_.blocks_kept + deed.blocks() > most_blocks_kept) {
        return book_.report("the checker is full", "", [&] {
            return concat(": rank ", book_.world_rank, " has over ", most_blocks_kept,
                          " unfinished blocks, so it may miss races among further ones.");
        });
    }
    Target& target = targets_[deed.rank];
    Deed& kept = target.deeds.emplace_back(std::move(deed));
    book_.blocks_kept += kept.blocks();
    target.ledger.add(kept.target, kept);
    book_.buffers.add(kept.source, kept);
    book_.buffers.add(kept.result, kept);
    kept.source_print = fingerprint(kept.source.blocks);
    kept.result_print = fingerprint(kept.result.blocks);
    if (!kept.excused) forbid(kept.result.blocks);
}

void Unfinished::check_target(const Deed& deed, const Target& target) {
    const auto conflict = target.ledger.find(deed.target, anyone);
    if (!conflict) return;
    const std::string uses =
        use_in_words(book_.world_rank, conflict->other->target.use,
                     conflict->other->statement.in_words()) +
        use_in_words(book_.world_rank, deed.target.use, deed.statement.in_words());
    book_.report("race on ", uses, [&] {
        return concat(window_.label().in_words(), ", at ",
                      bytes_in_words(conflict->bytes, dynamic_), " of rank ",
                      window_.member(deed.rank).world_rank, ":", uses,
                      conflict->both_atomic ? unlike_elements : complete_the_first);
    });
}

void Unfinished::check_buffers(Deed& deed) {
    for (const Access* access : {&deed.result, &deed.source}) {
        const auto conflict = book_.buffers.find(*access, anyone);
        if (!conflict) continue;
        Deed& other = *conflict->other;
        other.excused = deed.excused = true;
        const bool other_writes = std::ranges::any_of(other.result.blocks, [&](const Block& block) {
            return block.low < conflict->bytes.high && conflict->bytes.low < block.high;
        });
        const std::string uses =
            use_in_words(book_.world_rank, other_writes ? Use::write : Use::read,
                         other.statement.in_words()) +
            use_in_words(book_.world_rank, access->use, deed.statement.in_words());
        return book_.report("race on a local buffer", uses, [&] {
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
        for (const Deed& deed : each->second.deeds) attempt([&] { check_untouched(deed, by); });
    }
}

void Unfinished::check_untouched(const Deed& deed, const Statement& by) {
    if (deed.excused) return;
    const bool source_changed = fingerprint(deed.source.blocks) != deed.source_print;
    if (!source_changed && fingerprint(deed.result.blocks) == deed.result_print) return;
    const std::vector<Block>& blocks = (source_changed ? deed.source : deed.result).blocks;
    const Block extent{std::ranges::min(blocks, {}, &Block::low).low,
                       std::ranges::max(blocks, {}, &Block::high).high};
    book_.report("a buffer changed too soon", deed.statement.in_words(), [&] {
        return concat(", in an operation on ", window_.label().in_words(), ", within ",
                      bytes_in_words(extent, true), ":",
                      use_in_words(book_.world_rank, source_changed ? Use::read : Use::write,
                                   deed.statement.in_words()),
                      "\nand changes or frees them before that is completed, in ", by.in_words());
    });
}

void Unfinished::forget(const Target& target) noexcept {
    for (const Deed& deed : target.deeds) {
        permit(deed.result.blocks);
        book_.buffers.remove(deed.source, deed);
        book_.buffers.remove(deed.result, deed);
        book_.blocks_kept -= deed.blocks();
    }
}

}  // namespace farside::insight
