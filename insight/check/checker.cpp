#include "insight/check/checker.hpp"

namespace farside::insight {

void Checker::after_operation(const Statement& statement, const Arguments& arguments,
                              const osc::Extras* extras) {
    // The end of a request isn't seen here, so its operation counts as over at once.
    const bool keep = !extras || !extras->wants_request;
    // Once the result is in, whoever touches its buffer is the program.
    if (keep && arguments.result) window_.await_results(arguments.target.rank);
    IssuedOperation operation = make_operation(
        statement, arguments, window_.inspector().member(arguments.target.rank).displacement_unit);
    const std::lock_guard guard(findings_.mutex);
    unfinished_.add(std::move(operation), keep);
}

void Checker::before_completion(const Statement& statement, std::optional<int> rank) {
    const std::lock_guard guard(findings_.mutex);
    unfinished_.complete(rank, statement);
}

void Checker::after_counters_made() {
    const std::lock_guard guard(findings_.mutex);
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
    std::map<int, EpochSummary> summaries;
    // Each rank's assertions are compared with its neighbour's, and so with all.
    if (fence != 0) summaries[(inspector.rank() + 1) % inspector.size()];
    {
        const std::lock_guard guard(findings_.mutex);
        for (const auto& [rank, target] : unfinished_.by_rank()) {
            EpochSummary& summary = summaries[rank];
            std::map<Statement, std::uint32_t> indices;
            for (const IssuedOperation& operation : target.operations) {
                const auto [index, is_new] =
                    indices.try_emplace(operation.statement, indices.size());
                if (is_new) summary.statements.push_back(operation.statement.in_words());
                summary.entries.push_back({index->second, operation.target});
            }
        }
        unfinished_.complete(std::nullopt, closing);
    }
    for (auto& [rank, summary] : summaries) {
        summary.fence = fence;
        summary.assertions = call.assertions;
        summary.asserted_in = call.statement.in_words();
        summary.origin = findings_.world_rank;
        if (rank != inspector.rank()) {
            inspector.send_note(rank, codec::encode(summary));
        } else {
            const std::lock_guard guard(findings_.mutex);
            received_.push_back(std::move(summary));
        }
    }
    inspector.await_notes();
}

void Checker::judge_epoch(const Asserted& closing, std::uint64_t fence) {
    const std::vector<osc::Inspector::Note> notes = window_.inspector().take_notes();
    const std::lock_guard guard(findings_.mutex);
    for (const auto& note : notes) received_.push_back(codec::decode<EpochSummary>(note.bytes));
    std::vector<EpochSummary> due;
    for (EpochSummary& each : std::exchange(received_, {}))
        (each.fence == fence ? due : received_).push_back(std::move(each));
    std::ranges::sort(due, {}, &EpochSummary::origin);
    judge(findings_, window_.inspector(),
          {exposed_by_, closing, dynamic_, !unfinished_.targets_are_ordered}, due);
}

void Checker::at_finalize(const Statement* opening) {
    const std::lock_guard guard(findings_.mutex);
    const auto& targets = unfinished_.by_rank();
    if (!opening && targets.empty()) return;
    const Statement& statement =
        opening ? *opening : targets.begin()->second.operations.front().statement;
    findings_.report("an epoch is still open at MPI_Finalize, on ", statement.in_words(), [&] {
        return concat(window_.inspector().label().in_words(), ":\nrank ", findings_.world_rank,
                      " never ", opening ? "ends what it began in " : "completes ",
                      statement.in_words());
    });
}

}  // namespace farside::insight
