#pragma once

#include <chrono>

#include "opal/system.hpp"

namespace farside::btl::ofi {

/// A descriptor for a sleeper whose provider signals nothing, or not everything. It is readable
/// when the provider's own is, and when a timer runs out.
class WakeTimer {
public:
    /// `providers` is the provider's descriptor, or -1.
    explicit WakeTimer(int providers);

    [[nodiscard]] int descriptor() const noexcept { return either_.get(); }
    /// Replaces any earlier time, and clears its signal. No delay turns it off.
    void set(std::chrono::milliseconds delay) noexcept;

private:
    Descriptor timer_;
    Descriptor either_;
};

}  // namespace farside::btl::ofi
