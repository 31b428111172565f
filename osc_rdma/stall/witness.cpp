// What a Witness shows of its window, and how it keeps track of long waits.

#include "osc_rdma/stall/witness.hpp"

#include "mca/lines/lines.hpp"
#include "opal/words.hpp"

namespace farside::osc {

Witness::Witness(const WindowConfig& config, const Members& members, Switchboard& board,
                 const Epochs& epochs)
    : members_(members),
      board_(board),
      epochs_(epochs),
      handle_(config.handle),
      made_at_(call_site()),
      takes_notes_(config.takes_notes) {
    const auto guard = board_.engine().lock();
    board_.onlooker = this;
}

Witness::~Witness() {
    const auto guard = board_.engine().lock();
    board_.onlooker = nullptr;
    board_.engine().cancel(*this);
}

WindowLabel Witness::label_for(std::string_view name) const {
    return {printable(name), name.empty() ? lines::place_of(made_at_) : ""};
}

Inspector::Member Witness::member(int rank) const noexcept {
    const Link* link = members_.address(rank).link;
    const Site& site = members_.site(rank);
    return {(link ? link->process().identity : board_.engine().identity()).world_rank,
            link && link->is_local(), site.displacement_unit, site.mapped};
}

bool Witness::is_first_to_warn(std::uint64_t hash) const noexcept {
    int first = 0;
    while (!members_.control(first)) ++first;
    for (SharedCount& warning : members_.control(first)->warnings) {
        std::uint64_t known = 0;
        if (warning.compare_exchange_strong(known, hash)) return true;
        if (known == hash) return false;
    }
    return true;
}

std::uint64_t Witness::identity() const noexcept {
    if (members_.self() == 0) return board_.engine().identity().name + board_.name();
    const Members::Address& first = members_.address(0);
    return first.link->process().identity.name + first.window;
}

void Witness::send_note(int rank, ByteView bytes) {
    const auto guard = board_.engine().lock();
    board_.check_health();
    board_.with(rank).notes.send(wire::Topic::inspectors, bytes);
    noted_.push_back(rank);
}

void Witness::await_notes() {
    // They go before the call that closes an epoch, which is the one that a stall should name.
    board_.locked(epochs_.closer(), [&] {
        for (const int rank : std::exchange(noted_, {}))
            board_.wait_for(rank, [&] { return board_.with(rank).notes.all_arrived(); });
    });
}

std::vector<Inspector::Note> Witness::take_notes() {
    const auto guard = board_.engine().lock();
    return std::exchange(notes_, {});
}

Vigil& Witness::begin_vigil(Cause cause, int peer, std::string call) {
    return vigils_.emplace_back(Vigil{cause, peer, Clock::now() - Vigil::worth_noting, call_site(),
                                      std::move(call), name()});
}

void Witness::keep_vigil(Vigil& vigil) {
    if (inquiry_) return conclude_if_due();
    // Ranks that stall together take turns, so that the first can speak for the rest.
    const Clock::duration patience = board_.engine().settings().stall;
    if (vigil.explained || Clock::now() - vigil.since < patience + patience / 4 / size() * rank())
        return;
    vigil.explained = true;
    inquire(vigil);
}

void Witness::end_vigil(Vigil& vigil) noexcept {
    if (inquiry_ && inquiry_->vigil == &vigil) inquiry_.reset();
    vigils_.remove_if([&](const Vigil& each) { return &each == &vigil; });
}

}  // namespace farside::osc
