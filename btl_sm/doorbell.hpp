#pragma once

#include <cstdint>

#include "opal/system.hpp"

namespace farside::btl::sm {

/// A descriptor that other processes can make readable, knowing only its id. It carries no data.
class Doorbell {
public:
    Doorbell();

    /// Returns false if that doorbell is gone.
    [[nodiscard]] bool ring(std::uint64_t id) const noexcept;
    void silence() const noexcept;
    /// Wakes nobody. A doorbell goes with its process, however that ends.
    [[nodiscard]] static bool exists(std::uint64_t id) noexcept;

    [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
    [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }

private:
    std::uint64_t id_;
    Descriptor socket_;
};

}  // namespace farside::btl::sm
