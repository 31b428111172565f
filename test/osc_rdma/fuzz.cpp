// A libFuzzer target: arbitrary bytes arrive at a real engine as a peer's messages.
//
// An input is a byte of Mode bits, then messages, each after two bytes of length. The window's
// memory lies between poisoned bytes, so AddressSanitizer sees any access that a check let through.

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstdlib>

#include "osc_rdma/engines.hpp"
#include "osc_rdma/window/window.hpp"
#include "test/btl/chaos.hpp"
#include "test/mca/datatype/random.hpp"

namespace farside::test {
namespace {

namespace wire = osc::wire;

enum Mode : std::uint8_t {
    dynamic = 1U << 0U,
    fetching = 1U << 1U,  ///< the window expects replies
    querying = 1U << 2U,  ///< and a key for RDMA
};

/// The same in every run, since a dynamic window's messages hold addresses.
constexpr std::uintptr_t arena_address = 0x10000000;
constexpr std::size_t arena_size = 1U << 20U;
constexpr std::int64_t memory_address = arena_address + arena_size / 2;

struct Piece {
    std::int64_t offset;
    std::size_t size;
};
/// A static window has the first; a dynamic one also a neighbour of it, and one beyond a gap.
constexpr std::array<Piece, 3> pieces{{{0, 6000}, {6000, 200}, {6400, 96}}};

std::byte* memory_at(std::int64_t offset) {
    return reinterpret_cast<std::byte*>(memory_address + offset);
}

/// Rank 0 of two. Rank 1 is its mirror image on another node, and says what the input says.
class Victim final : Host, Communicator {
public:
    Victim() {
        if (mmap(reinterpret_cast<void*>(arena_address), arena_size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED) {
            fail(Status::no_memory, "cannot map the window's memory: ", errno_text(errno));
        }
        mca::set_parameter("osc_farside_progress_thread", "false");
        mca::set_parameter("osc_farside_peer_timeout", "0");
        HostConfig config;
        config.transports.shared_memory_allowed = false;
        config.transports.networks = {{"chaos", [this]() -> btl::Component& { return network_; }}};
        engine_ = make<osc::Engines>(static_cast<Host&>(*this), config);
    }

    void run(std::uint8_t mode, ByteView messages) {
        input_ = messages;
        sequences_ = {};
        Bytes dense(48);
        Bytes sparse(40);
        Bytes large(2000);
        const Ref<osc::Window> window = open_window((mode & dynamic) != 0);
        try {
            if ((mode & fetching) != 0) {
                window->lock(osc::LockKind::shared, 1, {.no_check = true});
                osc::Extras extras{.wants_request = true, .notify = {}};
                window->get_accumulate({}, {dense.data(), 48, byte_.get()}, {1, 0, 48, byte_.get()},
                                       Op::no_op, &extras);
                window->get_accumulate({}, {sparse.data(), 5, holed_.get()},
                                       {1, 0, 5, holed_.get()}, Op::no_op, nullptr);
                if ((mode & querying) != 0) {
                    window->put({large.data(), 2000, byte_.get()}, {1, 0, 2000, byte_.get()},
                                nullptr);
                }
            }
        } catch (const Error&) {
            // The input broke the window, which is its right.
        }
        while (!input_.empty()) {
            progress();
            engine_->progress();
        }
        while (engine_->progress() != 0) continue;
    }

private:
    Ref<osc::Window> open_window(bool is_dynamic) {
        ASAN_POISON_MEMORY_REGION(reinterpret_cast<void*>(arena_address), arena_size);
        has_met_ = false;
        Ref<osc::Window> window = engine_->create_window(
            *this, is_dynamic ? osc::WindowConfig{.flavor = osc::Flavor::dynamic}
                              : osc::WindowConfig{.base = memory_at(0), .size = pieces[0].size});
        for (const auto& [offset, size] : std::span(pieces).first(is_dynamic ? pieces.size() : 1)) {
            ASAN_UNPOISON_MEMORY_REGION(memory_at(offset), size);
            if (is_dynamic) window->attach(memory_at(offset), size);
        }
        // In place of MPIX_Win_set_num_notify, which would wait for the peer.
        auto& parts = static_cast<osc::RdmaWindow&>(*window);
        parts.memory().replace_counters(2);
        window_name_ = parts.dispatcher().name();
        return window;
    }

    [[nodiscard]] int rank() const override { return 0; }
    [[nodiscard]] int size() const override { return 2; }
    void allreduce_max(std::span<std::uint64_t> /*values*/) override {}

    /// The first of a window's gathers starts with identities. In later ones the peer has this
    /// rank's address, so what is sent to it comes back, under a name that gets it dropped.
    void allgather(const void* mine, void* all, std::size_t size) override {
        std::byte* theirs = static_cast<std::byte*>(std::memcpy(all, mine, size)) + size;
        std::memcpy(theirs, mine, size);
        // A mirror image answers no probe.
        for (osc::Transport& network : engine_->started().front()->router().networks(false))
            network.is_proven = true;
        if (std::exchange(has_met_, true)) return;
        auto identity = load<osc::Identity>(theirs);
        ++identity.name;
        ++identity.node;
        store(theirs, identity);
    }

    /// Delivers the next message. Zeroes in a header stand for the values that get it accepted.
    /// After the last, the peer says that it has failed, which ends any wait.
    void progress() override {
        Bytes message(sizeof(wire::Header));
        store(message.data(),
              wire::Header{.subject = wire::Subject::pong, .status = Status::peer_failed});
        if (input_.size() >= 2) {
            const ByteView rest = input_.subspan(2);
            const auto length =
                std::min<std::size_t>(load<std::uint16_t>(input_.data()), rest.size());
            message.assign(rest.data(), rest.data() + length);
            input_ = rest.subspan(length);
        } else {
            input_ = {};
        }
        if (message.size() >= sizeof(wire::Header)) {
            auto header = load<wire::Header>(message.data());
            header.window ^= window_name_;
            header.source ^= 1U;
            if (header.subject < wire::Subject::ping) {
                header.sequence += sequences_[header.subject == wire::Subject::requests ? 0 : 1]++;
            }
            store(message.data(), header);
        }
        const std::uint64_t name = engine_->started().front()->identity().name;
        network_.inject(name + 1, name, 0, message);
    }

    HostRequest* create_request(void* /*window_handle*/) override {
        return reinterpret_cast<HostRequest*>(this);
    }
    void complete_request(HostRequest* /*request*/, Status /*status*/) noexcept override {}

    btl::chaos::Component network_{{.calm = true, .devices = {btl::chaos::hardware_rdma}}};
    Ref<const Datatype> byte_ = Datatype::predefined(Element::uint8);
    Ref<const Datatype> holed_ = Datatype::predefined(Element::int16_int32);
    Ref<osc::Engines> engine_;
    ByteView input_;
    std::array<std::uint32_t, 2> sequences_{};
    std::uint32_t window_name_ = 0;
    bool has_met_ = false;
};

void append(Bytes& bytes, ByteView more) { bytes.insert(bytes.end(), more.begin(), more.end()); }

/// A message that is well formed or nearly, and near the edges of the window's memory.
Bytes plausible_message(Random& random, bool is_dynamic) {
    const Piece piece = random.pick(pieces);
    const std::int64_t offset = (is_dynamic ? memory_address : 0) + piece.offset +
                                (random.one_in(2) ? 0 : piece.size) + random.between(-70, 70);
    wire::Header header{.flags = static_cast<std::uint8_t>(random.word() & random.word())};
    Bytes body;
    if (random.one_in(3)) {
        header.subject =
            static_cast<wire::Subject>(random.between(1, static_cast<int>(wire::Subject::pong)));
        append(body, bytes_of(std::array{random.pick<std::int64_t>({0, 48, offset}),
                                         random.pick<std::int64_t>({1, 6000})}));
        body.resize(8 * random.below(12));
    } else {
        const auto element = static_cast<Element>(random.below(element_count));
        const wire::Record record{
            static_cast<wire::Action>(random.between(0, static_cast<int>(wire::Action::notify))),
            static_cast<std::uint8_t>(random.below(4)),
            static_cast<Op>(random.below(op_count)),
            element,
            static_cast<std::uint32_t>(element_size(element) * random.between(1, 5)),
            offset};
        wire::Stride stride{1 + random.below(5), random.between(-300, 300)};
        append(body, bytes_of(record));
        const bool strided = (record.flags & wire::Record::strided) != 0;
        if (strided) append(body, bytes_of(stride));
        const std::size_t size = record.length * (strided ? stride.count : 1);
        const std::size_t data_size =
            round_up(size * wire::data_factor(record.action, record.op), wire::alignment);
        append(body, random.bytes(data_size));
        while (random.one_in(3)) {
            append(body, bytes_of(wire::Repeat(offset + random.between(-70, 70))));
            append(body, random.bytes(data_size));
        }
    }
    Bytes framed;
    append(framed, bytes_of(static_cast<std::uint16_t>(sizeof header + body.size())));
    append(framed, bytes_of(header));
    append(framed, body);
    return framed;
}

}  // namespace
}  // namespace farside::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static auto& victim = *new farside::test::Victim;
    if (size != 0) victim.run(data[0], std::as_bytes(std::span(data + 1, size - 1)));
    return 0;
}

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

/// Mostly libFuzzer's own mutations, with fresh material that gets past the first checks.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
    using namespace farside::test;
    Random random(seed);
    if (size == 0 || !random.one_in(3)) return LLVMFuzzerMutate(data, size, room);
    const farside::Bytes message = plausible_message(random, (data[0] & dynamic) != 0);
    if (size + message.size() > room) return LLVMFuzzerMutate(data, size, room);
    std::memmove(data + 1 + message.size(), data + 1, size - 1);
    std::memcpy(data + 1, message.data(), message.size());
    return size + message.size();
}
