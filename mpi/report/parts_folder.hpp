#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>

namespace farside::mpi {

/// Brings the ranks' parts of a file together without MPI, when any of them may be killed or never
/// come. Each rank leaves its part in a folder, and one of them merges those that are there. The
/// folder goes once it has had all ranks' parts; until then a latecomer merges them again.
class PartsFolder {
public:
    using Parts = std::map<int, std::filesystem::path>;

    /// Makes it, and clears it of what is older than `start`, in seconds of the system's clock.
    PartsFolder(std::filesystem::path folder, std::int64_t start);

    /// The number that the first rank to ask has offered.
    [[nodiscard]] std::uint64_t agree_on(std::uint64_t offer) const;

    /// Returns once this rank or another has merged the part, or after a few seconds.
    void contribute(const std::function<void(std::ostream&)>& write_part,
                    const std::function<void(const Parts&)>& merge) const;

private:
    [[nodiscard]] Parts parts() const;
    [[nodiscard]] Parts await_parts() const;
    void merge_once(const std::function<void(const Parts&)>& merge) const;

    std::filesystem::path folder_;
};

}  // namespace farside::mpi
