#pragma once

// A host for the engine within one process: each rank is a thread with an engine of its own.

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "mca/osc.hpp"

namespace farside {

struct HostRequest {
    std::atomic<bool> done{false};
    Status status = Status::ok;
};

}  // namespace farside

namespace farside::test {

struct JobConfig {
    std::vector<int> nodes;  ///< the node of each rank
    mca::TransportPolicy transports;
    std::map<std::string, std::string> parameters{};  ///< set while the job runs
    bool thread_multiple = false;
    /// Ranks sleep in gathers and reductions instead of serving their peers: for very many ranks.
    bool sleepy = false;
    std::string label{};  ///< says how to repeat the job, should it hang or throw
    std::chrono::seconds time_limit{120};
};

/// Shared memory within a node, if allowed, and `network` for the rest. It may be null.
mca::TransportPolicy policy_of(btl::Component* network, bool shared_memory);

class Meeting;

class Rank final : public Host, public Communicator {
public:
    Rank(const JobConfig& config, Meeting& meeting, int rank);
    Rank(const Rank&) = delete;
    Rank& operator=(const Rank&) = delete;
    ~Rank();

    [[nodiscard]] int rank() const override { return rank_; }
    [[nodiscard]] int size() const override { return static_cast<int>(config_.nodes.size()); }
    void allgather(const void* mine, void* all, std::size_t size) override;
    void allreduce_max(std::span<std::uint64_t> values) override;
    void barrier();
    template <class T>
    std::vector<T> gather(const T& mine) {
        std::vector<T> all(config_.nodes.size());
        allgather(&mine, all.data(), sizeof mine);
        return all;
    }

    osc::Module& module() { return *module_; }
    Ref<osc::Window> create_window(osc::WindowConfig config);
    /// Waits for the request that an operation left in `extras`, if any, and frees it.
    Status wait(osc::Extras& extras);
    /// Serves peers until `done()`.
    void poll_until(const std::function<bool()>& done);

    void progress() override { module_->progress(); }
    HostRequest* create_request(void* window_handle) override;
    void complete_request(HostRequest* request, Status status) noexcept override;

    std::uint64_t collectives = 0;     ///< so far, of any kind
    std::uint64_t gathered_bytes = 0;  ///< that this rank has given to allgathers

private:
    void meet();

    const JobConfig& config_;
    Meeting& meeting_;
    int rank_;
    std::atomic<std::int64_t> open_requests_{0};
    Ref<osc::Module> module_;
};

/// Runs `program` on every rank. Ends the process, naming the job, if one throws or time runs out.
void run_job(const JobConfig& config, const std::function<void(Rank&)>& program);

}  // namespace farside::test
