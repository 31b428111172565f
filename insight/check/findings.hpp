#pragma once

#include <mutex>
#include <set>

#include "insight/check/issued_operation.hpp"
#include "opal/log.hpp"
#include "opal/words.hpp"

namespace farside::insight {

/// What the checkers of a process's windows share.
class Findings {
public:
    /// Tells the user `title`, with `details()`, unless it has been said of the same statements.
    void report(std::string_view title, const std::string& statements, auto details) {
        constexpr std::size_t most_findings = 20;
        if (said_.size() > most_findings || !said_.insert(concat(title, statements)).second) return;
        warn(said_.size() > most_findings
                 ? concat("rank ", world_rank, " has more findings, and keeps them to itself.")
                 : concat(title, details()));
    }

    int world_rank = 0;
    std::mutex mutex;  ///< for the rest, and for every checker
    AccessMap<IssuedOperation> buffers;
    std::size_t blocks_kept = 0;

private:
    std::set<std::string> said_;
};

/// "bytes 8-15"
inline std::string bytes_in_words(const ByteRange& block, bool are_addresses) {
    const auto number = [&](std::int64_t byte) {
        return are_addresses ? hexadecimal(byte) : concat(byte);
    };
    return concat("bytes ", number(block.low), "-", number(block.high - 1));
}

/// "  rank 1 writes them in MPI_Put at halo.c:12"
inline std::string use_in_words(int world_rank, Use use, std::string_view statement) {
    constexpr std::array verbs{"reads", "writes", "atomically reads", "atomically updates"};
    return concat("\nrank ", world_rank, " ", verbs.at(static_cast<std::size_t>(use)), " them in ",
                  statement);
}

inline constexpr std::string_view unlike_elements =
    "\nAccumulates are atomic with each other only on the same elements of the same type.";

}  // namespace farside::insight
