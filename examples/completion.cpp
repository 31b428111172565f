// completion BTL
//
// Two ports in one process use the completion queue and counters over any transport:
//
//     c++ completion.cpp -o completion $(pkg-config --cflags --libs farside-btl)
//     ./completion sm

#include <cstdio>
#include <cstring>

#include "mca/completion/completion_port.hpp"

using namespace farside;
using namespace farside::btl;

namespace {

struct Side {
    Side(Component& transport, std::uint64_t name)
        : port(transport, {.single_node = true}, name, queue) {}

    CompletionQueue queue{16};
    CompletionPort port;
};

void require(bool holds, const char* what) {
    if (!holds) fail(Status::transport_failed, "wrong: ", what);
}

/// The target's next entry. Processes of their own would each call wait_for_entry().
Entry next_entry(Side& origin, Side& target) {
    for (int turn = 0; turn < 10'000; ++turn) {
        origin.port.progress();
        if (const auto entry = target.port.wait_for_entry(std::chrono::milliseconds(1))) {
            require(!entry->failure, entry->failure.text);
            return *entry;
        }
    }
    fail(Status::peer_failed, "nothing arrived");
}

/// Many messages land in one buffer, each with an entry.
void send_messages(Side& origin, Side& target, Peer& peer, Bytes& inbox) {
    target.port.receive_into(inbox, {.entry = true});
    for (const std::uint64_t number : {1, 2, 3}) {
        require(origin.port.send(peer, 7, bytes_of(number)) == Posted::in_flight, "a send");
        const Entry entry = next_entry(origin, target);
        require(entry.event == Event::receive && load<std::uint64_t>(entry.buffer) == number,
                "a message");
    }
}

/// The data makes no entry. A fenced, empty write tells the target that it is there.
void write_and_tell(Side& origin, Side& target, Peer& peer) {
    const bool has_put = origin.port.port().capabilities(peer).put != Rdma::none;
    const Bytes data(has_put ? 100'000 : 0, std::byte{42});
    Bytes memory(data.size());
    const Ref<Exposure> exposure = target.port.port().expose(memory.data(), memory.size());
    const Ref<RemoteMemory> remote = origin.port.port().import(peer, exposure->key);

    require(origin.port.write(peer, data, *remote, 0) == Posted::in_flight, "a write");
    require(origin.port.write(peer, {}, *remote, 0, {.fence = true, .remote_data = 2026}) ==
                Posted::in_flight,
            "a notice");
    const Entry entry = next_entry(origin, target);
    require(entry.event == Event::remote_write && entry.data == 2026 && memory == data, "the data");
    require(
        origin.port.wait_for_count(Event::write, 2, std::chrono::seconds(10)) == Awaited::reached,
        "the count of writes");
}

}  // namespace

int main(int count, char** arguments) try {
    if (count != 2) fail(Status::bad_argument, "name a transport: sm, verbs, uct or ofi");
    Component& transport = load_component(arguments[1]);
    Bytes inbox;  // outlives the port that it is lent to
    Side origin(transport, 1);
    Side target(transport, 2);
    inbox.resize(2 * target.port.port().capabilities().max_message);
    Peer& peer = origin.port.port().connect(target.port.port().address());

    send_messages(origin, target, peer, inbox);
    write_and_tell(origin, target, peer);
    std::printf("%s: %llu messages received: correct\n", arguments[1],
                static_cast<unsigned long long>(target.port.counter(Event::receive).successes()));
    return 0;
} catch (const std::exception& error) {
    (void)std::fprintf(stderr, "completion: %s\n", error.what());
    return 1;
}
