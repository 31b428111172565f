#include "mpi/window/missing_ranks.hpp"

#include <dlfcn.h>

#include <mutex>

#include "mca/launcher.hpp"
#include "mca/lines/lines.hpp"
#include "mpi/errors.hpp"
#include "mpi/host.hpp"
#include "mpi/parameters.hpp"
#include "opal/words.hpp"

namespace farside::mpi {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_ranks_sought = 64;

std::atomic<int> complete_key = MPI_KEYVAL_INVALID;

/// Of an attribute that marks the communicators whose ranks have all been seen.
int key_of_complete_communicators() {
    static std::mutex mutex;
    const std::lock_guard guard(mutex);
    int key = complete_key;
    if (key == MPI_KEYVAL_INVALID)
        PMPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
    return complete_key = key;
}

/// From the rank after this one, round to the one before. Those of other jobs are left out.
std::vector<int> other_world_ranks(MPI_Comm comm) {
    MPI_Group group = MPI_GROUP_NULL;
    int rank = 0;
    int size = 0;
    PMPI_Comm_group(comm, &group);
    PMPI_Group_rank(group, &rank);
    PMPI_Group_size(group, &size);
    std::vector<int> ranks(size - 1);
    for (int& each : ranks) each = ++rank % size;
    std::vector<int> in_world(ranks.size());
    host::with_world_group([&](MPI_Group world) {
        PMPI_Group_translate_ranks(group, size - 1, ranks.data(), world, in_world.data());
    });
    PMPI_Group_free(&group);
    std::erase(in_world, MPI_UNDEFINED);
    return in_world;
}

void end_job_if_a_neighbour_lacks_farside(MPI_Comm comm) {
    Dl_info mpi{};
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &mpi);
    std::vector<int> lacking = mca::neighbours_without_farside(mpi.dli_fname ? mpi.dli_fname : "");
    if (lacking.empty()) return;
    const std::vector<int> members = other_world_ranks(comm);
    std::erase_if(lacking, [&](int rank) { return std::ranges::count(members, rank) == 0; });
    if (lacking.empty()) return;
    warn_as_rank(
        concat("this window can never be made, because Farside is not loaded in ",
               ranks_in_words(lacking), " of this node.\nSomething between the launcher ",
               "and the program has changed LD_PRELOAD. Put \"farside\" behind that too."));
    PMPI_Abort(comm, EXIT_FAILURE);
}

/// Keeps a communicator's errors from its handler while it exists.
class ErrorsReturn : NonMovable {
public:
    explicit ErrorsReturn(MPI_Comm comm) : comm_(comm) {
        PMPI_Comm_get_errhandler(comm, &handler_);
        PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    }
    ~ErrorsReturn() {
        PMPI_Comm_set_errhandler(comm_, handler_);
        PMPI_Errhandler_free(&handler_);
    }

private:
    MPI_Comm comm_;
    MPI_Errhandler handler_ = MPI_ERRHANDLER_NULL;
};

/// For a call whose errors go to the World's handlers.
bool succeeds_quietly(auto call) {
    if (!host::has_world_model()) return false;
    const ErrorsReturn world(MPI_COMM_WORLD);
    const ErrorsReturn self(MPI_COMM_SELF);
    return call() == MPI_SUCCESS;
}

/// Under Open MPI the barrier fails if it meets the collective that makes one of the MPI's windows.
bool has_completed(MPI_Request& barrier, MPI_Comm comm) {
    int done = 0;
    PMPI_Request_get_status(barrier, &done, MPI_STATUS_IGNORE);
    if (!done) return false;
    const ErrorsReturn quiet(comm);
    if (PMPI_Wait(&barrier, MPI_STATUS_IGNORE) == MPI_SUCCESS) return true;
    end_job_if_a_neighbour_lacks_farside(comm);
    warn_as_rank(
        "this window can never be made: some rank is in another collective call, or runs "
        "without Farside.\nInstall Farside at the same path on every node, and let no "
        "wrapper change LD_PRELOAD.");
    return PMPI_Abort(comm, EXIT_FAILURE) == MPI_SUCCESS;
}

/// Has a waiting rank listed in the MPI's name service, which is the one way to hear of it that
/// needs neither a message that the program could receive, nor its help.
class Listing : NonMovable {
public:
    Listing()
        : is_listed_(succeeds_quietly([] {
              return PMPI_Publish_name(name_of(world_rank()).c_str(), MPI_INFO_NULL, "waiting");
          })) {}
    ~Listing() {
        if (!is_listed_) return;
        succeeds_quietly([] {
            return PMPI_Unpublish_name(name_of(world_rank()).c_str(), MPI_INFO_NULL, "waiting");
        });
    }

    [[nodiscard]] bool works() const noexcept { return is_listed_; }
    static bool has(int rank) {
        std::array<char, MPI_MAX_PORT_NAME> value{};
        return succeeds_quietly(
            [&] { return PMPI_Lookup_name(name_of(rank).c_str(), MPI_INFO_NULL, value.data()); });
    }

private:
    static std::string name_of(int rank) { return concat("farside-rank-", rank); }

    bool is_listed_;
};

/// Each rank names those between itself and the next that is waiting.
void name_missing_ranks(MPI_Comm comm, const Listing& own, std::chrono::seconds waited) {
    std::vector<int> missing;
    for (const int rank : other_world_ranks(comm)) {
        if (!own.works() || missing.size() == most_ranks_sought || Listing::has(rank)) break;
        missing.push_back(rank);
    }
    int rank = 0;
    PMPI_Comm_rank(comm, &rank);
    if (own.works() ? missing.empty() : rank != 0) return;
    warn_as_rank(
        concat("the window at ", lines::place_of(call_site()), " has waited ", waited.count(),
               " s for ", own.works() ? ranks_in_words(missing) : "some of its ranks",
               ", which may be busy, or may run without Farside.\nIn that case the job ",
               "hangs: install Farside at the same path on every node, and let no wrapper ",
               "change LD_PRELOAD."));
}

}  // namespace

void await_all_ranks(MPI_Comm comm) {
    using Clock = std::chrono::steady_clock;
    const int key = key_of_complete_communicators();
    void* value = nullptr;
    int is_complete = 0;
    PMPI_Comm_get_attr(comm, key, &value, &is_complete);
    if (is_complete) return;

    MPI_Request request = MPI_REQUEST_NULL;
    if (PMPI_Ibarrier(comm, &request) != MPI_SUCCESS) return;
    const Clock::time_point start = Clock::now();
    Clock::duration next_search = 2s;
    std::optional<std::chrono::seconds> stall;
    std::unique_ptr<Listing> listing;
    while (!has_completed(request, comm)) {
        const Clock::duration waited = Clock::now() - start;
        if (waited > 1ms) sched_yield();
        if (waited < 100ms) continue;
        if (!stall) stall = osc::parameters::stall.get();
        if (waited > next_search) {
            next_search *= 2;
            end_job_if_a_neighbour_lacks_farside(comm);
        }
        if (stall != 0s && !listing && 2 * waited > *stall) listing = std::make_unique<Listing>();
        if (stall != 0s && waited > *stall)
            name_missing_ranks(comm, *listing, *std::exchange(stall, 0s));
    }
    PMPI_Comm_set_attr(comm, key, nullptr);
}

void forget_communicators() noexcept { complete_key = MPI_KEYVAL_INVALID; }

}  // namespace farside::mpi
