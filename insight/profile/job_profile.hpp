#pragma once

#include "insight/profile/blame.hpp"
#include "insight/profile/heat_map.hpp"
#include "insight/profile/table.hpp"

namespace farside::insight {

/// All ranks' profiles, summed up.
class JobProfile {
public:
    explicit JobProfile(int ranks) : ranks_(ranks), heat_(ranks) {}

    void add(int rank, const Profile& profile);

    // As Module's.
    [[nodiscard]] std::string as_table() const;
    [[nodiscard]] std::string as_json() const;
    [[nodiscard]] std::string as_page(std::string_view overview,
                                      std::string_view caveat = {}) const;

private:
    [[nodiscard]] std::vector<Table> tables() const;
    [[nodiscard]] std::string share_of_run() const;
    [[nodiscard]] Table delays() const;
    [[nodiscard]] std::vector<std::string> advice() const;

    int ranks_;
    std::map<osc::WindowLabel, Usage> windows_;
    std::map<osc::WindowLabel, std::uint64_t> operations_on_heap_;
    std::map<std::pair<osc::WindowLabel, Line>, Usage> lines_;
    std::map<int, Usage> targets_;
    std::map<std::string, Usage> causes_;
    Nanoseconds in_calls_ = 0;
    Nanoseconds run_ = 0;
    Blame blame_;
    HeatMap heat_;
};

}  // namespace farside::insight
