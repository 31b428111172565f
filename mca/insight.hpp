#pragma once

// The contract of the plugin that stands between a host and the engine to check, profile and trace
// each call. It is loaded only if one of those is wanted.

#include <iosfwd>

#include "mca/inspection.hpp"

namespace farside::insight {

struct Options {
    bool check = false;
    bool profile = false;
    bool trace = false;
    int world_rank = 0;
    int world_size = 1;
};

/// One process's. It must outlive its windows.
class FARSIDE_API Module : public Object {
    OBJ_CLASS(Module, Object);

public:
    /// The same window, watched. Thread-safe.
    virtual Ref<osc::Window> watch(Ref<osc::Window> window, osc::Flavor flavor) = 0;
    /// For MPI_Finalize, before any of the rest: settles the windows that are still open.
    virtual void finish() = 0;

    /// This rank's profile, for one rank to merge(). Calls that are under way count as far as they
    /// have come. Any thread may ask, at any time.
    virtual Bytes profile() = 0;
    virtual void merge(int rank, ByteView profile) = 0;
    // What has been merged: lines for the table, members for the JSON object, each after a comma,
    // and a whole page that starts with `caveat` and ends with `overview`.
    virtual std::string as_table() = 0;
    virtual std::string as_json() = 0;
    virtual std::string as_page(std::string_view overview, std::string_view caveat) = 0;

    /// When this rank's timeline starts, in nanoseconds of the system's clock.
    [[nodiscard]] virtual std::uint64_t trace_start() const = 0;
    /// More of its events, each after a comma, with times from `start`. Empty at the end.
    virtual std::string next_events(std::uint64_t start) = 0;
    /// Writes its latest events in that way, and keeps them. Any thread may ask, at any time.
    virtual void copy_events(std::uint64_t start, std::ostream& out) = 0;
};

class FARSIDE_API Component : public mca::Component {
public:
    virtual Ref<Module> start(const Options& options) = 0;

protected:
    ~Component() = default;
};

}  // namespace farside::insight
