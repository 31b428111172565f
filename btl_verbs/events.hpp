#pragma once

#include "btl_verbs/library.hpp"

namespace farside::btl::verbs {

/// Makes reading the adapter's asynchronous events never block.
void watch_events(ibv_context& adapter);
/// Takes those that have come, and warns of the ones that explain a failure or a stall.
/// Thread-safe.
void report_events(ibv_context& adapter) noexcept;

}  // namespace farside::btl::verbs
