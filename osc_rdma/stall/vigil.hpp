#pragma once

#include <chrono>

#include "mca/inspection.hpp"
#include "mca/lines/call_site.hpp"
#include "osc_rdma/message/wire.hpp"

namespace farside::osc {

struct Account;

/// A wait that has gone on for long enough to be described.
struct Vigil {
    using Clock = std::chrono::steady_clock;
    static constexpr std::chrono::milliseconds worth_noting{100};

    Cause cause;
    int peer;  ///< or no_rank
    Clock::time_point since;
    CallSite site;
    std::string call;
    std::string window_name;  ///< which only the program's threads may ask for
    bool explained = false;
};

/// The part of a window that explains its stalls. Calls need the engine's lock.
class Onlooker {
public:
    /// The vigil lives until end_vigil(), and the waiting thread calls keep_vigil() now and then.
    virtual Vigil& begin_vigil(Cause cause, int peer, std::string call) = 0;
    virtual void keep_vigil(Vigil& vigil) = 0;
    virtual void end_vigil(Vigil& vigil) noexcept = 0;

    virtual void on_note(int peer, wire::Topic topic, Bytes bytes) = 0;
    /// Adds what the window has to say in an inquiry among that many ranks.
    virtual void testify(Account& account, int ranks_asked) = 0;

protected:
    ~Onlooker() = default;
};

}  // namespace farside::osc
