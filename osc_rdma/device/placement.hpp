#pragma once

#include "mca/accelerator/accelerator.hpp"
#include "mca/osc.hpp"

namespace farside::osc {

/// Where an operation's own buffers lie.
struct Placement {
    accelerator::Device* origin = nullptr;  ///< null if the CPU can reach it
    accelerator::Device* result = nullptr;  ///< likewise
    bool is_host = true;                    ///< transports may register both, and copy them

    /// Of either buffer, or null.
    [[nodiscard]] accelerator::Device* device() const noexcept { return origin ? origin : result; }
};

/// Either buffer may be null. An error calls the result `result_name`.
Placement place_buffers(const Buffer* origin, const Buffer* result,
                        std::string_view result_name = "the result buffer");

/// Copies one predefined element to the host from wherever it is.
void load_element(std::byte* to, const void* from, const Datatype& type, std::string_view name);

}  // namespace farside::osc
