#pragma once

#include <optional>
#include <string>
#include <vector>

#include "osc_rdma/window/window.hpp"

namespace farside::osc {

/// Creates one window, in step with the other ranks. Once they know each other that takes two of
/// the host's collectives and no system call. A rank that fails carries on to the next collective,
/// where all learn of it.
class WindowBuilder {
public:
    WindowBuilder(Engine& engine, Communicator& communicator, const WindowConfig& config);

    ~WindowBuilder();

    Ref<Window> build();

private:
    /// What each rank tells the others first.
    struct RankInfo {
        Identity identity;
        SharedAddress control;
        SharedAddress memory;
        std::uint64_t size;
        std::uint32_t displacement_unit;
        std::uint32_t window;    ///< a name for it; rank 0's counts
        std::uint32_t networks;  ///< how many its policy allows
        Status failure;
        bool is_final;       ///< as CreationError's
        bool shares_memory;  ///< its policy allows shared memory
        bool single_node;
        bool noncontiguous;
        bool single_intrinsic;
        bool has_fabric;  ///< its node has an adapter that the MPI would use
        bool aligned;     ///< its memory starts at a multiple of 8
    };
    static_assert(sizeof(RankInfo) == introduction_size);

    /// What the ranks then agree on. Each is the greatest of any rank's.
    struct Agreement {
        std::uint64_t failed = 0;       ///< a vote()
        std::uint64_t lacks_link = 0;   ///< a vote()
        std::uint64_t lacks_local = 0;  ///< some link is missing that shared memory could give
        std::uint64_t lacks_proof = 0;  ///< some rank's transport has yet to be seen to reach it
        std::uint64_t lacks_neighbour = 0;  ///< some control block can't be mapped on its node
        std::uint64_t lacks_name = 0;       ///< some rank has a window of that name
        std::uint64_t uses_network = 0;
        std::uint64_t lacks_atomics = 0;  ///< some pair has no link with hardware atomics
    };

    /// Runs a local step unless one has failed, and keeps its error.
    template <class Step>
    void attempt(Step&& step);
    /// Of one rank's failure. The greatest of these values is that of the lowest rank.
    [[nodiscard]] std::uint64_t vote(int rank, Status status, bool is_final) const noexcept {
        return static_cast<std::uint64_t>(size_ - rank) << 16U | (is_final ? 1U << 8U : 0U) |
               static_cast<std::uint8_t>(status);
    }
    [[noreturn]] void give_up(std::uint64_t vote);
    Agreement agree_on(Agreement agreement);
    Ref<Window> finish(const Agreement& agreement);
    Allocation allocate(std::size_t size, std::size_t alignment);

    void prepare(RankInfo& info);
    void exchange_infos();
    void allocate_contiguously();

    [[nodiscard]] bool is_neighbour(const RankInfo& info) const noexcept;
    void start_new_table();
    Agreement find_links();
    void check_for_fabric() const;
    void exchange_addresses(Transport& transport);
    [[nodiscard]] std::vector<Link*> links_to_probe() const;
    void prove_links();
    [[nodiscard]] std::string why_unreachable() const;
    bool prepare_for_messages();
    void map(WindowPeer& peer) const;
    void register_memory();
    void use_nic_atomics();
    void warn_of_detour() const;
    void warn_of_fallback() const;
    void explain_choices() const;

    Engine& engine_;
    Communicator& communicator_;
    const WindowConfig& config_;
    const int rank_;
    const int size_;
    Ref<RdmaWindow> window_;
    std::optional<Error> error_;
    bool is_final_ = false;  ///< as CreationError's

    accelerator::Location location_;  ///< of a created window's memory
    std::vector<RankInfo> infos_;
    std::vector<Identity> identities_;
    std::uint32_t name_ = 0;
    ProcessGroup group_;
    std::set<Transport*> networks_used_;  ///< known only while the table is new
    Transport* shared_memory_ = nullptr;
    std::span<Transport> networks_;
    bool shares_memory_ = false;  ///< all ranks may
    bool contiguous_ = false;     ///< some rank needs a shared window to be
    bool tried_shared_memory_ = false;
    bool has_proof_ = false;
    std::optional<int> unreachable_;
};

template <class Step>
void WindowBuilder::attempt(Step&& step) {
    try {
        if (!error_) step();
    } catch (const Error& error) {
        error_ = error;
    } catch (const std::exception& error) {
        error_.emplace(Status::no_memory, concat("out of memory or threads (", error.what(), ")."));
    }
}

}  // namespace farside::osc
