#pragma once

#include "btl_ofi/library.hpp"

namespace farside::btl::ofi {

/// What a device made from `info` can do. Needs a SetupScope.
Capabilities capabilities_of(fi_info& info);

}  // namespace farside::btl::ofi
