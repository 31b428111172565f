// The bridge's part in connectivity.c's check. A rank reports to its parent once all of its
// children have. Ranks whose addresses show that they can't meet are left out: those never use the
// bridge.

#include "opal/log.hpp"
#include "openmpi/btl/bridge.hpp"
#include "openmpi/parameters.hpp"

namespace farside::openmpi {

void Bridge::check_with(ByteView address, bool is_parent) {
    const std::scoped_lock lock(lock_);
    is_checking_ = true;
    if (!port_.reaches(address)) return;
    if (!is_parent) {
        ++missing_reports_;
        return;
    }
    parent_ = &port_.connect(address);
    // An empty message is no report. It has all levels of the tree connect at the same time.
    tell_parent(missing_reports_ == 0);
}

void Bridge::tell_parent(bool is_report) {
    btl::Fragment& fragment = port_.draft(*parent_, 1);
    fragment.payload[0] = std::byte{0};
    fragment.length = is_report ? 1 : 0;
    fragment.tag = check_tag;
    port_.send(*parent_, fragment);
}

void Bridge::on_report(ByteView payload) noexcept {
    if (payload.empty() || missing_reports_ == 0) return;
    if (--missing_reports_ == 0 && parent_) attempt([&] { tell_parent(true); });
}

void Bridge::end_check(bool works) {
    const std::scoped_lock lock(lock_);
    is_checking_ = false;
    if (works || static_cast<std::uint32_t>(settings_.process) != 0) return;
    warn(concat("\"--mca btl ", btl_list(), "\" names ", settings_.name, ", but ",
                port_.devices(address_),
                " does not carry messages between all ranks.\nSends and collectives use the next "
                "BTL in the list. "
                "Check that the ports are on one network, or choose others."));
}

}  // namespace farside::openmpi
