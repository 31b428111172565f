#include "insight/check/checker.hpp"

namespace farside::insight {

void Checker::after_operation(const Statement& statement, const Arguments& arguments,
                              const osc::Extras* extras) {
    // The end of a request isn't seen here, so its operation counts as over at once.
    const bool keep = !extras || !extras->wants_request;
    // Once the result is in, whoever touches its buffer is the program.
    if (keep && arguments.result) window_.await_results(arguments.target.rank);
    Deed deed = make_deed(statement, arguments,
                          window_.inspector().member(arguments.target.rank).displacement_unit);
    const std::lock_guard guard(book_.mutex);
    unfinished_.add(std::move(deed), keep);
}

void Checker::before_completion(const Statement& statement, std::optional<int> rank) {
    const std::lock_guard guard(book_.mutex);
    unfinished_.complete(rank, statement);
}

void Checker::after_counters_made() {
    const std::lock_guard guard(book_.mutex);
    unfinished_.targets_are_ordered = true;
}

void Checker::before_fence(const Asserted& fence) { declare(fence, fences_ + 1, fence.statement); }

void Checker::after_fence(const Asserted& fence) {
    judge_epoch(fence, ++fences_);
    exposed_by_ = fence;
}

void Checker::before_complete(const Statement& complete) { declare(start_, 0, complete); }

void Checker::after_wait(const Statement& wait) {
    judge_epoch({wait, {}}, 0);
    exposed_by_ = {};
}

void Checker::declare(const Asserted& call, std::uint64_t fence, const Statement& closing) {
    osc::Inspector& inspector = window_.inspector();
    std::map<int, Declaration> declarations;
    // Each rank's assertions are compared with its neighbour's, and so with all.
    if (fence != 0) declarations[(inspector.rank() + 1) % inspector.size()];
    {
        const std::lock_guard guard(book_.mutex);
        for (const auto& [rank, target] : unfinished_.by_rank()) {
            Declaration& declaration = declarations[rank];
            std::map<Statement, std::uint32_t> indices;
            for (const Deed& deed : target.deeds) {
                const auto [index, is_new] = indices.try_emplace(deed.statement, indices.size());
                if (is_new) declaration.statements.push_back(deed.statement.in_words());
                declaration.entries.push_back({index->second, deed.target});
            }
        }
        unfinished_.complete(std::nullopt, closing);
    }
    for (auto& [rank, declaration] : declarations) {
        declaration.fence = fence;
        declaration.assertions = call.assertions;
        declaration.asserted_in = call.statement.in_words();
        declaration.origin = book_.world_rank;
        if (rank != inspector.rank()) {
            inspector.send_note(rank, codec::encode(declaration));
        } else {
            const std::lock_guard guard(book_.mutex);
            received_.push_back(std::move(declaration));
        }
    }
    inspector.await_notes();
}

void Checker::judge_epoch(const Asserted& closing, std::uint64_t fence) {
    const std::vector<osc::Inspector::Note> notes = window_.inspector().take_notes();
    const std::lock_guard guard(book_.mutex);
    for (const auto& note : notes) received_.push_back(codec::decode<Declaration>(note.bytes));
    std::vector<Declaration> due;
    for (Declaration& each : std::exchange(received_, {}))
        (each.fence == fence ? due : received_).push_back(std::move(each));
    std::ranges::sort(due, {}, &Declaration::origin);
    judge(book_, window_.inspector(),
          {exposed_by_, closing, dynamic_, !unfinished_.targets_are_ordered}, due);
}

void Checker::at_finalize(const Statement* opening) {
    const std::lock_guard guard(book_.mutex);
    const auto& targets = unfinished_.by_rank();
    if (!opening && targets.empty()) return;
    const Statement& statement =
        opening ? *opening : targets.begin()->second.deeds.front().statement;
    book_.report("an epoch is still open at MPI_Finalize, on ", statement.in_words(), [&] {
        return concat(window_.inspector().label().in_words(), ":\nrank ", book_.world_rank,
                      " never ", opening ? "ends what it began in " : "completes ",
                      statement.in_words());
    });
}

}  // namespace farside::insight
