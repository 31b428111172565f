#include "test/osc_rdma/job.hpp"

#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <thread>

namespace farside::test {

/// Where ranks wait for each other, and show each other their buffers.
class Meeting {
public:
    explicit Meeting(std::size_t ranks) : buffers(ranks) {}

    /// Returns the round that is over once everyone has arrived.
    unsigned arrive() {
        const unsigned current = round.load();
        if (++arrived_ == buffers.size()) {
            arrived_ = 0;
            ++round;
            round.notify_all();
        }
        return current;
    }

    std::vector<const void*> buffers;
    std::atomic<unsigned> round{0};

private:
    std::atomic<std::size_t> arrived_{0};
};

namespace {

[[noreturn]] void abandon(const JobConfig& config, const std::string& why) {
    (void)std::fflush(stdout);
    (void)std::fprintf(stderr, "FAILED: %s\n  in %s\n", why.c_str(), config.label.c_str());
    std::abort();
}

}  // namespace

mca::TransportPolicy policy_of(btl::Component* network, bool shared_memory) {
    mca::TransportPolicy policy = mca::transport_policy(shared_memory ? "self,vader" : "self");
    if (network) {
        policy.btl_list += ",network";
        policy.networks.push_back(
            {"network", [network]() -> btl::Component& { return *network; }, true});
    }
    return policy;
}

Rank::Rank(const JobConfig& config, Meeting& meeting, int rank)
    : config_(config), meeting_(meeting), rank_(rank) {
    const int node = config.nodes[rank];
    const HostConfig host{
        .world_rank = rank,
        .node_name = concat("node", node),
        .node = static_cast<std::uint64_t>(node) + 1,
        .single_node = std::count(config.nodes.begin(), config.nodes.end(), node) == size(),
        .thread_multiple = config.thread_multiple,
        .oversubscribed = true,
        .transports = config.transports};
    module_ = osc::load_component("rdma").start(*this, host);
}

Rank::~Rank() {
    module_ = {};
    if (open_requests_ != 0) abandon(config_, concat("rank ", rank_, " has unfinished requests"));
}

void Rank::barrier() {
    const unsigned round = meeting_.arrive();
    poll_until([&] { return meeting_.round != round; });
}

void Rank::meet() { config_.sleepy ? meeting_.round.wait(meeting_.arrive()) : barrier(); }

void Rank::allgather(const void* mine, void* all, std::size_t size) {
    ++collectives;
    gathered_bytes += size;
    meeting_.buffers[rank_] = mine;
    meet();
    auto* next = static_cast<std::byte*>(all);
    for (const void* buffer : meeting_.buffers) {
        next = std::copy_n(static_cast<const std::byte*>(buffer), size, next);
    }
    meet();
}

void Rank::allreduce_max(std::span<std::uint64_t> values) {
    ++collectives;
    const std::vector<std::uint64_t> mine(values.begin(), values.end());
    meeting_.buffers[rank_] = mine.data();
    meet();
    for (const void* buffer : meeting_.buffers) {
        const auto* theirs = static_cast<const std::uint64_t*>(buffer);
        for (std::uint64_t& value : values) value = std::max(value, *theirs++);
    }
    meet();
}

Ref<osc::Window> Rank::create_window(osc::WindowConfig config) {
    config.handle = this;
    return module_->create_window(*this, config);
}

Status Rank::wait(osc::Extras& extras) {
    const std::unique_ptr<HostRequest> request(std::exchange(extras.request, nullptr));
    if (!request) return Status::ok;
    poll_until([&] { return request->done.load(); });
    return request->status;
}

void Rank::poll_until(const std::function<bool()>& done) {
    while (!done()) {
        if (module_->progress() == 0) sched_yield();
    }
}

HostRequest* Rank::create_request(void* window_handle) {
    if (window_handle != this) abandon(config_, "a request names no window of this rank");
    ++open_requests_;
    return new HostRequest;
}

void Rank::complete_request(HostRequest* request, Status status) noexcept {
    --open_requests_;
    request->status = status;
    if (request->done.exchange(true)) abandon(config_, "a request was completed twice");
}

void run_job(const JobConfig& config, const std::function<void(Rank&)>& program) {
    for (const auto& [name, value] : config.parameters) mca::set_parameter(name, value);
    Meeting meeting(config.nodes.size());
    std::mutex mutex;
    std::condition_variable one_ended;
    std::size_t running = config.nodes.size();

    const auto live = [&](int number) {
        try {
            Rank rank(config, meeting, number);
            try {
                program(rank);
            } catch (const std::exception& error) {
                abandon(config, concat("rank ", number, ": ", error.what()));
            }
            rank.barrier();  // as MPI_Finalize has
        } catch (const std::exception& error) {
            abandon(config, concat("rank ", number, " could not start: ", error.what()));
        }
        const std::scoped_lock lock(mutex);
        --running;
        one_ended.notify_one();
    };

    std::vector<std::jthread> threads;
    threads.reserve(config.nodes.size());
    for (std::size_t number = 0; number < config.nodes.size(); ++number) {
        threads.emplace_back(live, static_cast<int>(number));
    }
    std::unique_lock lock(mutex);
    if (!one_ended.wait_for(lock, config.time_limit, [&] { return running == 0; })) {
        abandon(config, concat("the job still runs after ", config.time_limit.count(), " s"));
    }
    for (const auto& [name, value] : config.parameters) mca::set_parameter(name, std::nullopt);
}

}  // namespace farside::test
