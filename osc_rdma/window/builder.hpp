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

    Ref<Window> build();

private:
    /// What each rank tells the others first.
    struct Card {
        Identity identity;
        SharedAddress control;
        SharedAddress memory;
        std::uint64_t size;
        std::uint32_t displacement_unit;
        std::uint32_t window;
        std::uint32_t networks;  ///< how many its policy allows
        Status failure;
        bool is_final;       ///< as CreationError's
        bool shares_memory;  ///< its policy allows shared memory
        bool single_node;
        bool noncontiguous;
        bool single_intrinsic;
        bool aligned;  ///< its memory starts at a multiple of 8
    };
    static_assert(sizeof(Card) == introduction_size);

    /// What the ranks then agree on. Each is the greatest of any rank's.
    struct Verdict {
        std::uint64_t failed = 0;       ///< a vote()
        std::uint64_t lacks_link = 0;   ///< a vote()
        std::uint64_t lacks_local = 0;  ///< some link is missing that shared memory could give
        std::uint64_t lacks_proof = 0;  ///< some rank's transport has yet to be seen to reach it
        std::uint64_t lacks_neighbour =
            0;  ///< some rank can't map the control block of one on its node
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
    Verdict agree_on(Verdict verdict);
    Ref<Window> finish(const Verdict& verdict);
    Block allocate(std::size_t size, std::size_t alignment);

    void prepare(Card& card);
    void exchange_cards();
    void allocate_contiguously();

    [[nodiscard]] bool is_neighbour(const Card& card) const noexcept;
    Verdict find_links();
    void exchange_addresses(Transport& transport);
    [[nodiscard]] std::vector<Link*> links_to_probe() const;
    void prove_links();
    [[nodiscard]] std::string why_unreachable() const;
    void settle_in();
    void map(int rank) const;
    void register_memory();
    void use_nic_atomics();
    void warn_of_detour() const;
    void explain_choices() const;

    Engine& engine_;
    Communicator& communicator_;
    const WindowConfig& config_;
    const int rank_;
    const int size_;
    Ref<RdmaWindow> window_;
    std::optional<Error> error_;
    bool is_final_ = false;  ///< as CreationError's

    std::vector<Card> cards_;
    std::vector<Process*> processes_;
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
