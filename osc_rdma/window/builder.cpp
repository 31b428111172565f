#include "osc_rdma/window/builder.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "opal/log.hpp"

namespace farside::osc {
namespace {

bool has_hardware_rdma(const btl::Capabilities& transport) noexcept {
    return transport.put == btl::Rdma::hardware || transport.get == btl::Rdma::hardware;
}

}  // namespace

WindowBuilder::WindowBuilder(Engine& engine, Communicator& communicator, const WindowConfig& config)
    : engine_(engine),
      communicator_(communicator),
      config_(config),
      rank_(communicator.rank()),
      size_(communicator.size()),
      cards_(size_),
      processes_(size_) {}

Ref<Window> WindowBuilder::build() {
    exchange_cards();
    if (config_.flavor == Flavor::shared && contiguous_) allocate_contiguously();

    // Opens transports one by one, until every rank has a link to every other.
    for (auto network = networks_.begin();;) {
        Verdict verdict;
        attempt([&] { verdict = find_links(); });
        if (verdict.lacks_link == 0 && verdict.lacks_proof == 0) attempt([&] { settle_in(); });
        verdict = agree_on(verdict);

        if (verdict.lacks_link == 0) {
            if (verdict.lacks_proof == 0) return finish(verdict);
            prove_links();
        } else if (verdict.lacks_local != 0) {
            tried_shared_memory_ = true;
            exchange_addresses(*shared_memory_);
        } else if (network != networks_.end()) {
            exchange_addresses(*network++);
        } else {
            if (unreachable_) error_.emplace(Status::unreachable, why_unreachable());
            give_up(verdict.lacks_link);
        }
    }
}

/// Throws if any rank has failed.
WindowBuilder::Verdict WindowBuilder::agree_on(Verdict verdict) {
    if (error_) verdict.failed = vote(rank_, error_->status(), is_final_);
    auto values =
        std::bit_cast<std::array<std::uint64_t, sizeof verdict / sizeof(std::uint64_t)>>(verdict);
    communicator_.allreduce_max(values);
    verdict = std::bit_cast<Verdict>(values);
    if (verdict.failed != 0) give_up(verdict.failed);
    return verdict;
}

Ref<Window> WindowBuilder::finish(const Verdict& verdict) {
    const auto guard = engine_.lock();
    if (verdict.uses_network != 0 && verdict.lacks_atomics == 0) use_nic_atomics();
    for (const auto& [link, name] : window_->members().addresses_) {
        if (link) link->in_use = true;
    }
    window_->board().global_lock->set_up(verdict.lacks_neighbour == 0);
    window_->board().set_in_use(true);
    warn_of_detour();
    explain_choices();
    return std::move(window_);
}

void WindowBuilder::give_up(std::uint64_t vote) {
    const int culprit = size_ - static_cast<int>(vote >> 16U);
    const std::string who = Process(cards_[culprit].identity).describe();
    const Error cause(static_cast<Status>(vote),
                      culprit == rank_ ? error_->what() : concat("it failed at ", who, "."));
    throw CreationError(cause, culprit == rank_, (vote >> 8U & 1U) != 0);
}

/// For the window's own memory.
Block WindowBuilder::allocate(std::size_t size, std::size_t alignment) try {
    return {window_->memory().arena_, size, Block::Contents::zeroes, alignment};
} catch (const Error&) {
    is_final_ = true;
    const Block trial(nullptr, size);  // throws if there is no memory of any kind
    is_final_ = false;
    throw;
}

void WindowBuilder::prepare(Card& card) {
    window_ = make<RdmaWindow>(engine_, config_, rank_, size_);
    OwnMemory& memory = window_->memory();
    // Shared memory is often scarce, so it isn't spent where nobody could map it. A job of one rank
    // has company only from other jobs, which it has probably spawned here.
    const HostConfig& host = engine_.config();
    const bool has_neighbours =
        !host.alone_on_node || host.single_node || config_.flavor == Flavor::shared;
    if (size_ > 1 && card.shares_memory && has_neighbours) {
        const auto guard = engine_.lock();
        memory.arena_ = engine_.router().arena();
        if (!memory.arena_ && config_.flavor == Flavor::shared) {
            fail(Status::unsupported,
                 "there is no shared memory: ", engine_.router().shared_memory().excuse);
        }
    }
    memory.lock_count_ = AccumulateLocks::count_for(card.size);
    memory.control_ = Block(memory.arena_, ControlBlock::size_for(size_, memory.lock_count_),
                            Block::Contents::any);
    ControlBlock::make(memory.control_.data(), size_, memory.lock_count_);
    card.control = memory.control_.address();
    card.window = window_->board().name();

    if (config_.flavor == Flavor::create) {
        memory.base_ = static_cast<std::byte*>(config_.base);
        is_final_ = config_.size > INT64_MAX;
        if (is_final_) fail(Status::bad_argument, "its size is negative.");
    } else if (config_.flavor == Flavor::allocate ||
               (config_.flavor == Flavor::shared && config_.noncontiguous)) {
        // Programs give their own parts to madvise, mbind and mprotect.
        const std::size_t least = config_.flavor == Flavor::shared ? getpagesize() : 0;
        memory.allocation_ = allocate(config_.size, std::max(config_.alignment, least));
        memory.base_ = memory.allocation_.data();
    }
    if (memory.arena_ && memory.base_)
        card.memory = memory.arena_->locate(memory.base_, config_.size).value_or(SharedAddress{});
    card.aligned = reinterpret_cast<std::uintptr_t>(memory.base_) % sizeof(std::uint64_t) == 0;
}

void WindowBuilder::exchange_cards() {
    const HostConfig& host = engine_.config();
    const bool dynamic = config_.flavor == Flavor::dynamic;
    Card card;
    std::memset(static_cast<void*>(&card), 0, sizeof card);  // its padding is sent too
    card.identity = engine_.identity();
    card.size = dynamic ? INT64_MAX : config_.size;
    card.displacement_unit = dynamic ? 1 : config_.displacement_unit;
    card.networks = host.transports.networks.size();
    card.shares_memory = host.transports.shared_memory_allowed || config_.flavor == Flavor::shared;
    card.single_node = host.single_node;
    card.noncontiguous = config_.noncontiguous;
    card.single_intrinsic = config_.single_intrinsic && engine_.settings().rdma;
    attempt([&] { prepare(card); });
    card.failure = error_ ? error_->status() : Status::ok;
    card.is_final = is_final_;
    communicator_.allgather(&card, cards_.data(), sizeof card);

    const auto any = [&](auto&& holds) { return std::any_of(cards_.begin(), cards_.end(), holds); };
    for (int rank = 0; const Card& other : cards_) {
        if (other.failure != Status::ok) give_up(vote(rank, other.failure, other.is_final));
        ++rank;
    }

    const bool spans_nodes =
        any([&](const Card& other) { return other.identity.node != host.node; });
    if (any([&](const Card& other) { return other.networks != card.networks; })) {
        error_.emplace(Status::bad_argument,
                       "its ranks have different \"--mca btl\" lists. Give them all the same.");
    } else if (spans_nodes && config_.flavor == Flavor::shared) {
        error_.emplace(Status::not_shared,
                       "MPI_Win_allocate_shared needs all ranks on one node. "
                       "Split the communicator with MPI_COMM_TYPE_SHARED.");
    }
    if (error_) give_up(vote(0, error_->status(), false));

    engine_.note_ranks_on_machine(std::ranges::count(
        cards_, host.machine, [](const Card& other) { return other.identity.machine; }));
    contiguous_ = any([](const Card& other) { return !other.noncontiguous; });
    shares_memory_ = !any([](const Card& other) { return !other.shares_memory; });
    const auto guard = engine_.lock();
    shared_memory_ = &engine_.router().shared_memory();
    if (config_.flavor != Flavor::shared) {
        networks_ = engine_.router().networks(
            !spans_nodes && !any([](const Card& other) { return !other.single_node; }));
    }
}

/// Rank 0 holds the memory of all, and tells them where it is.
void WindowBuilder::allocate_contiguously() {
    OwnMemory& memory = window_->memory();
    std::uint64_t total = 0;
    memory.allocation_ = {};
    attempt([&] {
        for (const Card& card : cards_) {
            if (__builtin_add_overflow(total, card.size, &total)) total = UINT64_MAX;
        }
        if (rank_ == 0) memory.allocation_ = allocate(total, config_.alignment);
    });
    auto words = std::bit_cast<std::array<std::uint64_t, 3>>(memory.allocation_.address());
    communicator_.allreduce_max(words);

    const auto address = std::bit_cast<SharedAddress>(words);
    std::byte* next = memory.allocation_.data();
    if (address && rank_ != 0) {
        attempt([&] {
            next =
                memory.mappings_.emplace_back(memory.arena_->map_for_program(address, total)).get();
        });
    }
    for (int rank = 0; rank < size_ && !error_; next += cards_[rank++].size) {
        window_->members().sites_[rank].memory = next;
        if (rank == rank_) memory.base_ = next;
    }
    window_->set_contiguous();
}

/// Makes the window ready for messages, which may come before the last collective returns here.
void WindowBuilder::settle_in() {
    Members& members = window_->members();
    const auto guard = engine_.lock();
    for (int rank = 0; rank < size_; ++rank) {
        const Card& card = cards_[rank];
        Site& site = members.sites_[rank];
        site.size = card.size;
        site.lock_count = AccumulateLocks::count_for(card.size);
        site.displacement_unit = card.displacement_unit;
        members.addresses_[rank].window = card.window;
        if (rank == rank_) continue;
        Process& process = *processes_[rank];
        Link& link = is_neighbour(card) && process.local ? process.local : process.network;
        members.addresses_[rank].link = &link;
        if (&link == &process.local && !site.first_lock) map(rank);
    }
    Site& own = members.sites_[rank_];
    own.memory = window_->memory().base();
    own.first_lock = window_->memory().first_lock();
    own.mapped = !members.dynamic();
    if (!members.dynamic()) register_memory();
    if (size_ > 1) engine_.serve_in_background();
}

void WindowBuilder::map(int rank) const {
    OwnMemory& memory = window_->memory();
    const Card& card = cards_[rank];
    Site& site = window_->members().sites_[rank];
    if (!memory.arena() || !card.control) return;
    site.first_lock = reinterpret_cast<AccumulateLock*>(
        memory.map(card.control, ControlBlock::size_for(size_, site.lock_count)));
    memory.neighbours_.push_back({rank, card.control, card.memory});
    const bool is_shared = config_.flavor == Flavor::shared;
    try {
        if (is_shared && !contiguous_) site.memory = memory.map_for_program(rank, card.size);
        if (!is_shared && card.memory && card.size != 0)
            site.memory = memory.map(card.memory, card.size);
    } catch (const Error& error) {
        if (is_shared) throw;
        explain(Topic::osc, "a neighbour's memory will be reached by messages: ", error.what());
    }
    site.mapped = site.memory || card.size == 0;
}

/// Hardware pins memory, which takes long enough to belong to creation. Other transports register
/// when first asked for a key.
void WindowBuilder::register_memory() {
    OwnMemory& memory = window_->memory();
    if (!memory.regions().find(0))
        memory.regions().add({0, static_cast<std::int64_t>(config_.size)});
    Regions::Region* region = memory.regions().find(0);
    if (!region || !engine_.settings().rdma) return;
    for (const auto& [link, name] : window_->members().addresses_) {
        if (link && has_hardware_rdma(link->port().capabilities()))
            memory.expose(*region, link->transport());
    }
}

/// Every rank, this one included, must then be reached through the NIC.
void WindowBuilder::use_nic_atomics() {
    window_->direct_path().leave_atomics_to_nic();
    for (int rank = 0; rank < size_; ++rank) {
        window_->members().addresses_[rank].link = &processes_[rank]->network;
        // A rank that returned sooner may already have been answered over shared memory.
        if (Conversation* conversation = window_->board().find(rank))
            conversation->channel.on_link_changed();
    }
}

}  // namespace farside::osc
