// Feeds arbitrary bytes, in arbitrary pieces, to a stream that has a put and a get under way and
// memory that is open to its peer.

#include <sys/socket.h>

#include <cstdlib>
#include <numeric>

#include "btl_tcp/stream.hpp"

namespace farside::btl::tcp {
namespace {

void require(bool condition) {
    if (!condition) std::abort();
}

struct Reader final : Receiver {
    void on_message(std::uint64_t /*source*/, std::uint8_t /*tag*/,
                    ByteView payload) noexcept override {
        require(payload.size() <= max_message &&
                reinterpret_cast<std::uintptr_t>(payload.data()) % alignment == 0);
        last.assign(payload.begin(), payload.end());
    }
    void on_failure(Endpoint& /*peer*/, const Failure& /*failure*/) noexcept override {}

    Bytes last;
};

struct Counted final : Completion {
    void complete(const Failure& /*failure*/) noexcept override { ++calls; }
    int calls = 0;
};

void feed(ByteView input, std::size_t piece) {
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    const Descriptor peer(ends[1]);
    Reader reader;
    SharedState shared({.name = 1, .receiver = &reader}, 1);
    Bytes open(1001);
    Bytes mine(13);
    const Opening& opening = shared.openings[0] = {open};
    Counted put;
    Counted get;

    Stream stream(shared, Descriptor(ends[0]), 2);
    stream.put({mine.data(), mine.size()}, {}, put);
    stream.get({mine.data(), mine.size()}, {}, get);
    while (!input.empty() && !stream.failure()) {
        const std::size_t size = std::min(piece, input.size());
        require(::send(peer.get(), input.data(), size, MSG_NOSIGNAL) > 0);
        input = input.subspan(size);
        while (stream.serve() != 0) {
        }
    }
    stream.abort({Status::peer_failed, 0, "the input has ended"});
    stream.drop_all(&stream.failure());
    require(put.calls == 1 && get.calls == 1 && shared.unfinished == 0 && opening.users == 0);
}

}  // namespace
}  // namespace farside::btl::tcp

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    if (size != 0)
        farside::btl::tcp::feed(std::as_bytes(std::span(data, size).subspan(1)), data[0] + 1U);
    return 0;
}
