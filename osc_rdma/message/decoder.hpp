#pragma once

#include "mca/datatype/copy.hpp"
#include "mca/datatype/reduce.hpp"
#include "osc_rdma/message/wire.hpp"

namespace farside::osc::wire {

/// A record in which everything has been checked but whether the run lies in the window.
struct Decoded {
    Action action;
    bool continues;
    Run run;
    const std::byte* data;
    std::size_t data_size;   ///< with its padding
    const Reducer* reducer;  ///< for accumulates
    std::size_t unit;        ///< the run may be cut at multiples of this
};

inline Header decode_header(ByteView& message) {
    const auto header = take<Header>(message);
    if (header.subject > Subject::pong || header.status > Status::peer_failed) malformed("header");
    return header;
}

inline void take_data(ByteView& body, Decoded& record) {
    if (record.data_size > body.size()) malformed("missing data");
    record.data = body.data();
    body = body.subspan(record.data_size);
}

/// Whether a body that is not empty starts with a record that claims to be strided.
inline bool starts_strided(ByteView body) {
    return (take<Record>(body).flags & Record::strided) != 0;
}

/// Takes the next record from the body of a message of requests.
inline Decoded decode_record(ByteView& body) {
    const auto record = take<Record>(body);
    if (record.action > Action::notify) malformed("action");
    Decoded decoded{record.action,
                    (record.flags & Record::continues) != 0,
                    Run{record.offset, record.length},
                    nullptr,
                    0,
                    nullptr,
                    1};
    if (record.action == Action::notify) return decoded;

    Run& run = decoded.run;
    const std::size_t limit = record.action == Action::probe ? max_probe_bytes : max_run_bytes;
    if ((record.flags & Record::strided) != 0) {
        const auto stride = take<Stride>(body);
        if (stride.count > limit) malformed("count");
        run.count = stride.count;
        run.stride = stride.stride;
    }
    if (run.bytes() == 0 || run.bytes() > limit) malformed("length");

    if (record.action == Action::accumulate || record.action == Action::get_accumulate) {
        if (record.op > Op::maxloc || record.element >= Element::mixed) malformed("reduction");
        decoded.reducer = find_reducer(record.op, record.element);
        decoded.unit = element_size(record.element);
        if (!decoded.reducer) malformed("reduction");
        if (record.length != decoded.unit && record.length % decoded.unit != 0) {
            malformed("part of an element");
        }
    } else if (record.action == Action::compare_and_swap) {
        if (run.count != 1 || run.length > max_compare_bytes) malformed("comparison");
    }

    decoded.data_size = round_up(run.bytes() * data_factor(record.action, record.op), alignment);
    take_data(body, decoded);
    return decoded;
}

/// If a Repeat of `record` comes next in the body, takes it, and makes `record` that operation.
inline bool decode_repeat(ByteView& body, Decoded& record) {
    if (body.empty() || load<Action>(body.data()) != Action::repeat) return false;
    record.run.offset = take<Repeat>(body).offset();
    record.continues = false;
    take_data(body, record);
    return true;
}

}  // namespace farside::osc::wire
