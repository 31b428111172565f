// The bridge's life, its peers and their failures.

#include "openmpi/btl/bridge.hpp"

#include <sched.h>

#include <chrono>

#include "opal/log.hpp"
#include "opal/topology.hpp"
#include "openmpi/parameters.hpp"

namespace farside::openmpi {
namespace {

/// All ranks have entered MPI_Finalize by then, so only a peer that has left can use this up.
constexpr std::chrono::seconds drain_limit{1};

constexpr std::uint64_t job_of(std::uint64_t process) { return process >> 32; }

std::string describe(std::uint64_t process, std::string_view node) {
    return concat("rank ", static_cast<std::uint32_t>(process), node.empty() ? "" : " (", node,
                  node.empty() ? "" : ")");
}

}  // namespace

Bridge::Bridge(const farside_btl_settings& settings)
    : settings_(settings),
      query_{.single_node = settings.single_node,
             .ranks = settings.ranks,
             .ranks_on_node = settings.ranks_on_node,
             .local_rank = settings.local_rank,
             .another_port_follows = true},
      component_(btl::load_component(settings.name)),
      completions_(component_, query_, settings.process, transfers_ended_, this),
      address_(port_.address()),
      lock_(settings.threaded),
      messages_({.payload_size = settings.note_size, .owner = this}),
      transfers_({.payload_size = settings.note_size}) {}

Bridge::~Bridge() {
    closing_ = true;
    const auto deadline = std::chrono::steady_clock::now() + drain_limit;
    while (completions_.busy() && std::chrono::steady_clock::now() < deadline) {
        if (progress() == 0) sched_yield();
    }
    explain(Topic::btl, settings_.name, " sent ", messages_sent_, " messages for ob1, and moved ",
            bytes_by_rdma_, " bytes by RDMA in ",
            completions_.counter(btl::Event::read).successes(), " gets and ",
            completions_.counter(btl::Event::write).successes(), " puts");
}

farside_btl_offer Bridge::offer() const noexcept {
    const btl::Capabilities& best = port_.capabilities();
    // ob1 would always choose get. With both, it would also fall back on put where we can't.
    const bool get = best.get != btl::Rdma::none;
    return {.priority = component_.priority(),
            .max_message = best.max_message,
            .get = get,
            .put = !get && best.put != btl::Rdma::none,
            .address = address_.data(),
            .address_size = address_.size()};
}

BridgePeer* Bridge::connect(const farside_btl_process& process) {
    const ByteView address(static_cast<const std::byte*>(process.address), process.address_size);
    const std::scoped_lock lock(lock_);
    if (address.empty() || !port_.reaches(address)) {
        report_unreachable(process);
        return nullptr;
    }
    btl::Peer& port_peer = port_.connect(address);
    BridgePeer& peer = peers_[process.process];
    peer.port_peer = &port_peer;
    peer.process = process.process;
    peer.node = process.node;
    if (is_verbose(Topic::btl)) {
        explain(Topic::btl, "sends to ", describe(peer.process, peer.node), " use ", settings_.name,
                " (", port_.devices(address), ")");
    }
    return &peer;
}

void Bridge::report_unreachable(const farside_btl_process& process) {
    const std::string peer = describe(process.process, process.node);
    explain(Topic::btl, settings_.name, " does not reach ", peer);
    if (!process.last_resort || std::exchange(reported_unreachable_, true)) return;

    std::string cause = process.address ? component_.advice(query_)
                                        : "it did not start in that rank, which has said why.";
    if (cause.empty()) cause = "no device connects these ranks. Add \"tcp\" to the list.";
    warn(concat(describe(settings_.process, host_name()), " cannot reach ", peer,
                " with \"--mca btl ", btl_list(), "\":\n", settings_.name, ": ", cause));
}

int Bridge::progress() noexcept {
    const std::unique_lock lock(lock_, std::try_to_lock);
    if (!lock || in_progress_) return 0;
    in_progress_ = true;
    if (!early_messages_.empty() && !is_checking_) deliver_early_messages();
    unsigned events = completions_.progress();
    for (; transfers_ended_.size() != 0; ++events) finish_transfer(*transfers_ended_.pop());
    in_progress_ = false;
    return static_cast<int>(events);
}

void Bridge::on_peer_failed(std::uint64_t process, const btl::Failure& failure) noexcept {
    // A process of another job may disconnect and leave. If it shouldn't have, a send will tell.
    if (job_of(process) == job_of(settings_.process)) give_up(process, failure);
}

/// ob1 can't fail a single request, so a lost message ends the job.
void Bridge::give_up(std::uint64_t process, const btl::Failure& failure) noexcept {
    if (closing_ || is_checking_ || farside_btl_job_is_ending()) return;
    attempt([&] {
        const auto peer = peers_.find(process);
        warn(concat(describe(settings_.process, host_name()), " has lost ",
                    describe(process, peer == peers_.end() ? "" : peer->second.node), ":\n",
                    settings_.name, ": ", farside::describe(failure.status), " (", failure.text,
                    ").\nLook for an earlier message from that rank, then check the network."));
    });
    call_up(farside_btl_abort);
}

}  // namespace farside::openmpi
