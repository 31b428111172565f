#include "osc_rdma/window/builder.hpp"

#include <algorithm>
#include <bit>

#include "mca/accelerator/drivers.hpp"
#include "mca/fabrics.hpp"
#include "opal/log.hpp"

namespace farside::osc {
namespace {

bool has_hardware_rdma(const btl::Capabilities& transport) noexcept {
    return transport.put == btl::Rdma::hardware || transport.get == btl::Rdma::hardware;
}

bool node_has_fabric() {
    static const bool has_one = !mca::mpi_adapters().empty();
    return has_one;
}

}  // namespace

WindowBuilder::WindowBuilder(Engine& engine, Communicator& communicator, const WindowConfig& config)
    : engine_(engine),
      communicator_(communicator),
      config_(config),
      rank_(communicator.rank()),
      size_(communicator.size()),
      infos_(size_) {}

WindowBuilder::~WindowBuilder() {
    if (!group_.table || group_.table->is_complete()) return;
    const auto guard = engine_.lock();
    engine_.router().forget(*group_.table);
}

Ref<Window> WindowBuilder::build() {
    exchange_infos();
    if (config_.flavor == Flavor::shared && contiguous_) allocate_contiguously();

    // Opens transports one by one, until every rank has a link to every other.
    for (auto network = networks_.begin();;) {
        Agreement agreement;
        attempt([&] { agreement = find_links(); });
        if (agreement.lacks_link == 0 && agreement.lacks_proof == 0)
            attempt([&] { agreement.lacks_name = prepare_for_messages() ? 0 : 1; });
        agreement = agree_on(agreement);

        if (agreement.lacks_link == 0) {
            if (agreement.lacks_proof == 0 && agreement.lacks_name == 0) return finish(agreement);
            constexpr std::uint32_t far_away = 0x9E3779B9;
            agreement.lacks_proof != 0 ? prove_links() : void(name_ += far_away);
        } else if (agreement.lacks_local != 0) {
            tried_shared_memory_ = true;
            exchange_addresses(*shared_memory_);
        } else if (network != networks_.end()) {
            exchange_addresses(*network++);
        } else {
            if (unreachable_) error_.emplace(Status::unreachable, why_unreachable());
            give_up(agreement.lacks_link);
        }
    }
}

/// Throws if any rank has failed.
WindowBuilder::Agreement WindowBuilder::agree_on(Agreement agreement) {
    if (error_) agreement.failed = vote(rank_, error_->status(), is_final_);
    auto values =
        std::bit_cast<std::array<std::uint64_t, sizeof agreement / sizeof(std::uint64_t)>>(
            agreement);
    communicator_.allreduce_max(values);
    agreement = std::bit_cast<Agreement>(values);
    if (agreement.failed != 0) give_up(agreement.failed);
    return agreement;
}

Ref<Window> WindowBuilder::finish(const Agreement& agreement) {
    const auto guard = engine_.lock();
    if (agreement.uses_network != 0 && agreement.lacks_atomics == 0) use_nic_atomics();
    if (ProcessTable& table = *group_.table; !table.is_complete()) {
        for (Transport* network : table.networks()) network->in_use = true;
        warn_of_fallback();
        table.complete(window_->memory().arena(),
                       window_->peers().neighbours().front()->control->process_table);
    }
    window_->dispatcher().global_lock->set_up(agreement.lacks_neighbour == 0);
    window_->dispatcher().in_use = true;
    warn_of_detour();
    explain_choices();
    return std::move(window_);
}

void WindowBuilder::give_up(std::uint64_t vote) {
    const int culprit = size_ - static_cast<int>(vote >> 16U);
    const std::string who = infos_[culprit].identity.describe();
    const Error cause(static_cast<Status>(vote),
                      culprit == rank_ ? error_->what() : concat("it failed at ", who, "."));
    throw CreationError(cause, culprit == rank_, (vote >> 8U & 1U) != 0);
}

/// For the window's own memory.
Allocation WindowBuilder::allocate(std::size_t size, std::size_t alignment) try {
    return {window_->memory().arena_, size, Allocation::Contents::zeroes, alignment};
} catch (const Error&) {
    is_final_ = true;
    const Allocation trial(nullptr, size);  // throws if there is no memory of any kind
    is_final_ = false;
    throw;
}

void WindowBuilder::prepare(RankInfo& info) {
    window_ = make<RdmaWindow>(engine_, config_, rank_, size_);
    OwnMemory& memory = window_->memory();
    // Shared memory is often scarce, so it isn't spent where nobody could map it. A job of one rank
    // has company only from other jobs, which it has probably spawned here.
    const HostConfig& host = engine_.config();
    const bool has_neighbours =
        host.ranks_on_node != 1 || host.single_node || config_.flavor == Flavor::shared;
    if (size_ > 1 && info.shares_memory && has_neighbours) {
        const auto guard = engine_.lock();
        memory.arena_ = engine_.router().arena();
        if (!memory.arena_ && config_.flavor == Flavor::shared) {
            fail(Status::unsupported,
                 "there is no shared memory: ", engine_.router().shared_memory().why_unusable);
        }
    }
    memory.lock_count_ = AccumulateLocks::count_for(info.size);
    memory.control_ = Allocation(memory.arena_, ControlBlock::size_for(memory.lock_count_),
                                 Allocation::Contents::any);
    ControlBlock::make(memory.control_.data(), memory.lock_count_);
    info.control = memory.control_.address();
    info.window = engine_.propose_name();
    info.has_fabric = !host.single_node && node_has_fabric();

    if (config_.flavor == Flavor::create) {
        memory.base_ = static_cast<std::byte*>(config_.base);
        is_final_ = config_.size > INT64_MAX;
        if (is_final_) fail(Status::bad_argument, "its size is negative.");
        is_final_ = true;
        location_ = accelerator::locate(config_.base, config_.size, "its memory");
        is_final_ = false;
        if (location_.device) {
            const auto guard = engine_.lock();
            engine_.staging().prepare(*location_.device);
        }
    } else if (config_.flavor == Flavor::allocate ||
               (config_.flavor == Flavor::shared && config_.noncontiguous)) {
        // Programs give their own parts to madvise, mbind and mprotect.
        const std::size_t least = config_.flavor == Flavor::shared ? Allocation::page_size() : 0;
        memory.allocation_ = allocate(config_.size, std::max(config_.alignment, least));
        memory.base_ = memory.allocation_.data();
    }
    if (memory.arena_ && memory.base_)
        info.memory = memory.arena_->locate(memory.base_, config_.size).value_or(SharedAddress{});
    info.aligned = reinterpret_cast<std::uintptr_t>(memory.base_) % sizeof(std::uint64_t) == 0;
}

void WindowBuilder::exchange_infos() {
    const HostConfig& host = engine_.config();
    const bool dynamic = config_.flavor == Flavor::dynamic;
    RankInfo info;
    std::memset(static_cast<void*>(&info), 0, sizeof info);  // its padding is sent too
    info.identity = engine_.identity();
    info.size = dynamic ? INT64_MAX : config_.size;
    info.displacement_unit = dynamic ? 1 : config_.displacement_unit;
    info.networks = host.transports.networks.size();
    info.shares_memory = host.transports.shared_memory_allowed || config_.flavor == Flavor::shared;
    info.single_node = host.single_node;
    info.noncontiguous = config_.noncontiguous;
    info.single_intrinsic = config_.single_intrinsic && engine_.settings().rdma;
    attempt([&] { prepare(info); });
    info.failure = error_ ? error_->status() : Status::ok;
    info.is_final = is_final_;
    communicator_.allgather(&info, infos_.data(), sizeof info);

    const auto any = [&](auto&& holds) { return std::any_of(infos_.begin(), infos_.end(), holds); };
    for (int rank = 0; const RankInfo& other : infos_) {
        if (other.failure != Status::ok) give_up(vote(rank, other.failure, other.is_final));
        ++rank;
    }

    const bool spans_nodes =
        any([&](const RankInfo& other) { return other.identity.node != host.node; });
    if (any([&](const RankInfo& other) { return other.networks != info.networks; })) {
        error_.emplace(Status::bad_argument,
                       "its ranks have different \"--mca btl\" lists. Give them all the same.");
    } else if (spans_nodes && config_.flavor == Flavor::shared) {
        error_.emplace(Status::not_shared,
                       "MPI_Win_allocate_shared needs all ranks on one node. "
                       "Split the communicator with MPI_COMM_TYPE_SHARED.");
    }
    if (error_) give_up(vote(0, error_->status(), false));
    if (spans_nodes && config_.mpi_has_gpu_rdma) {
        error_.emplace(
            Status::unsupported,
            "its memory is a GPU's, which the MPI reaches by GPUDirect RDMA, and Farside "
            "only through host memory. osc_farside_keep_gpu_windows overrides that.");
    }

    engine_.note_ranks_on_machine(std::ranges::count(
        infos_, host.machine, [](const RankInfo& other) { return other.identity.machine; }));
    contiguous_ = any([](const RankInfo& other) { return !other.noncontiguous; });
    shares_memory_ = !any([](const RankInfo& other) { return !other.shares_memory; });
    name_ = infos_.front().window;
    const auto guard = engine_.lock();
    shared_memory_ = &engine_.router().shared_memory();
    attempt([&] {
        const auto column = [&](auto RankInfo::*field) {
            std::vector<std::remove_cvref_t<decltype(info.*field)>> all(size_);
            std::ranges::transform(infos_, all.begin(), field);
            return all;
        };
        window_->peers().set_extents(column(&RankInfo::size), column(&RankInfo::displacement_unit));
        identities_ = column(&RankInfo::identity);
        const std::optional<ProcessGroup> known =
            engine_.router().find_group(identities_, shares_memory_);
        group_ = known ? *known : engine_.router().add_group(identities_, shares_memory_);
    });
    if (config_.flavor != Flavor::shared) {
        networks_ = engine_.router().networks(
            !spans_nodes && !any([](const RankInfo& other) { return !other.single_node; }));
    }
}

/// Rank 0 holds the memory of all, and tells them where it is.
void WindowBuilder::allocate_contiguously() {
    OwnMemory& memory = window_->memory();
    std::uint64_t total = 0;
    memory.allocation_ = {};
    attempt([&] {
        for (const RankInfo& info : infos_) {
            if (__builtin_add_overflow(total, info.size, &total)) total = UINT64_MAX;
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
    attempt([&] {
        for (int rank = 0; rank < size_; next += infos_[rank++].size) {
            window_->peers()[rank].memory = next;
            if (rank == rank_) memory.base_ = next;
        }
    });
    window_->set_contiguous();
}

/// Messages may come before the last collective returns here. Returns false if the name is taken.
bool WindowBuilder::prepare_for_messages() {
    PeerTable& peers = window_->peers();
    OwnMemory& memory = window_->memory();
    const auto guard = engine_.lock();
    peers.group_ = group_;
    peers.neighbours_.clear();
    for (int rank = 0, local_index = 0; rank < size_; ++rank) {
        if (rank != rank_ && !is_neighbour(infos_[rank])) continue;
        WindowPeer& peer = peers[rank];
        peer.local_index = local_index++;
        if (rank == rank_) {
            peer.memory = memory.base();
            peer.first_lock = memory.first_lock();
            peer.mapped = !peers.dynamic() && !location_.device;
        } else if (!peer.first_lock && group_.table->route(group_.index(rank), *shared_memory_)) {
            map(peer);
        }
        if (!peer.first_lock) continue;
        peer.control = &ControlBlock::behind(peer.first_lock, peer.lock_count);
        peers.neighbours_.push_back(&peer);
    }
    if (!group_.table->is_complete() && peers.neighbours_.size() > 1 &&
        peers.neighbours_.front()->rank == rank_)
        memory.control().process_table = group_.table->publish(*memory.arena());
    if (!window_->dispatcher().take_name(name_)) return false;
    register_memory();
    if (size_ > 1) engine_.serve_in_background();
    return true;
}

void WindowBuilder::map(WindowPeer& peer) const {
    OwnMemory& memory = window_->memory();
    const int rank = peer.rank;
    const RankInfo& info = infos_[rank];
    if (!memory.arena() || !info.control) return;
    peer.first_lock = reinterpret_cast<AccumulateLock*>(
        memory.map(info.control, ControlBlock::size_for(peer.lock_count)));
    memory.neighbours_.push_back({rank, info.control, info.memory});
    const bool is_shared = config_.flavor == Flavor::shared;
    try {
        if (is_shared && !contiguous_) peer.memory = memory.map_for_program(rank, info.size);
        if (!is_shared && info.memory && info.size != 0)
            peer.memory = memory.map(info.memory, info.size);
    } catch (const Error& error) {
        if (is_shared) throw;
        explain(Topic::osc, "a neighbour's memory will be reached by messages: ", error.what());
    }
    peer.mapped = peer.memory || info.size == 0;
}

/// Hardware pins memory, which takes long enough to belong to creation. Other transports register
/// when first asked for a key.
void WindowBuilder::register_memory() {
    OwnMemory& memory = window_->memory();
    memory.withdraw(false);
    if (config_.flavor != Flavor::dynamic)
        memory.regions().add({0, static_cast<std::int64_t>(config_.size)});
    memory.place(0, location_);
    if (!engine_.settings().rdma || std::ssize(window_->peers().neighbours()) == size_) return;
    for (Transport* network : group_.table->networks()) {
        if (has_hardware_rdma(network->port->capabilities())) {
            memory.publish_keys(name_, memory.regions().find(0), *network,
                                size_ <= WindowLock::most_remote_ranks);
        }
    }
}

/// Every rank, this one included, must then be reached through the NIC.
void WindowBuilder::use_nic_atomics() {
    window_->direct_path().leave_atomics_to_nic();
    window_->peers().uses_only_network_ = true;
    // A rank that returned sooner may already have been answered over shared memory.
    for (WindowPeer& peer : window_->peers().records()) {
        if (peer.traffic)
            peer.traffic->channel.set_link(engine_.router().link(group_, peer.rank, true));
    }
}

}  // namespace farside::osc
