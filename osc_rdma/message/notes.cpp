#include "osc_rdma/message/notes.hpp"

#include "osc_rdma/window/inspector.hpp"

namespace farside::osc {

void Notes::on_message(const wire::Header& header, ByteView body) {
    if (header.subject == wire::Subject::receipt) {
        if (unreceipted_-- == 0) wire::malformed("receipt");
        return;
    }
    arriving_.insert(arriving_.end(), body.begin(), body.end());
    if (header.subject == wire::Subject::part) return;
    if (WindowInspector* inspector = channel_.dispatcher().inspector)
        inspector->on_note(channel_.peer(), wire::Topic{header.round}, std::move(arriving_));
    arriving_.clear();
    if (wire::Topic{header.round} == wire::Topic::inspectors)
        channel_.tell({.subject = wire::Subject::receipt});
}

}  // namespace farside::osc
