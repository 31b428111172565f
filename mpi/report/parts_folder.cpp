#include "mpi/report/parts_folder.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <thread>

#include "mca/parameter.hpp"
#include "mpi/errors.hpp"
#include "opal/log.hpp"

namespace farside::mpi {
namespace {

namespace fs = std::filesystem;
using SteadyClock = std::chrono::steady_clock;

/// Open MPI's launcher kills a rank a second after SIGTERM, and there may be two files to write.
constexpr std::chrono::milliseconds time_for_next_part{200};
constexpr std::chrono::seconds time_for_merging{4};
constexpr std::chrono::milliseconds look_interval{10};
/// Held by the rank that merges.
constexpr std::string_view merge_lock = "merging";
constexpr std::string_view agreed_number = "number";

fs::path with_suffix(fs::path path, std::string_view suffix) { return path += suffix; }

/// The folder may have been the user's, so nothing else in it is ever removed.
bool is_ours(const fs::path& entry) {
    const fs::path suffix = entry.extension();
    return entry.filename() == merge_lock || entry.filename() == agreed_number ||
           (mca::parse_number(entry.stem().native()) &&
            (suffix == ".part" || suffix == ".unfinished" || suffix == ".merged"));
}

void remove_older(const fs::path& folder, std::int64_t time) {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
        struct stat facts {};
        if (is_ours(entry) && lstat(entry.path().c_str(), &facts) == 0 && facts.st_mtime < time)
            fs::remove(entry, ignored);
    }
}

}  // namespace

PartsFolder::PartsFolder(fs::path folder, std::int64_t start) : folder_(std::move(folder)) {
    struct stat facts {};
    if ((mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
        lstat(folder_.c_str(), &facts) != 0)
        fail(Status::unsupported, "cannot make \"", folder_.native(), "\": ", errno_text(errno));
    if (!S_ISDIR(facts.st_mode) || facts.st_uid != geteuid())
        fail(Status::unsupported, "\"", folder_.native(), "\" is not a folder of this user's.");
    remove_older(folder_, start);
}

std::uint64_t PartsFolder::agree_on(std::uint64_t offer) const {
    // A symbolic link is made with its contents in one step, even over NFS.
    std::error_code ignored;
    fs::create_symlink(concat(offer), folder_ / agreed_number, ignored);
    return mca::parse_number(fs::read_symlink(folder_ / agreed_number, ignored).native())
        .value_or(offer);
}

void PartsFolder::contribute(const std::function<void(std::ostream&)>& write_part,
                             const std::function<void(const Parts&)>& merge) const {
    const fs::path own = folder_ / concat(world_rank());
    std::error_code ignored;
    fs::remove(with_suffix(own, ".merged"), ignored);
    std::ofstream file(with_suffix(own, ".unfinished"), std::ios::binary);
    write_part(file);
    file.close();
    if (!file) fail(Status::unsupported, "cannot write in \"", folder_.native(), "\".");
    fs::rename(with_suffix(own, ".unfinished"), with_suffix(own, ".part"));

    // A launcher may kill all ranks as soon as one has ended, so all stay for the merge.
    for (const auto deadline = SteadyClock::now() + time_for_merging; SteadyClock::now() < deadline;
         std::this_thread::sleep_for(look_interval)) {
        if (!fs::exists(with_suffix(own, ".part"), ignored) ||
            fs::exists(with_suffix(own, ".merged"), ignored))
            return;
        if (mkdir((folder_ / merge_lock).c_str(), S_IRWXU) == 0) return merge_once(merge);
    }
}

void PartsFolder::merge_once(const std::function<void(const Parts&)>& merge) const {
    const Parts found = await_parts();
    if (!found.empty()) attempt([&] { merge(found); });
    std::error_code ignored;
    for (const auto& [rank, path] : found) {
        if (std::ssize(found) == world_size()) {
            fs::remove(path, ignored);
        } else {
            const std::ofstream mark(folder_ / concat(rank, ".merged"));
        }
    }
    fs::remove(folder_ / merge_lock, ignored);
    if (!found.empty() && std::ssize(found) < world_size()) return;
    remove_older(folder_, INT64_MAX);
    fs::remove(folder_, ignored);
}

PartsFolder::Parts PartsFolder::parts() const {
    Parts found;
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
        const auto rank = mca::parse_number(entry.path().stem().native());
        if (rank && std::cmp_less(*rank, world_size()) && entry.path().extension() == ".part")
            found[static_cast<int>(*rank)] = entry;
    }
    return found;
}

PartsFolder::Parts PartsFolder::await_parts() const {
    Parts found = parts();
    for (auto deadline = SteadyClock::now() + time_for_next_part;
         !found.empty() && std::ssize(found) < world_size() && SteadyClock::now() < deadline;) {
        std::this_thread::sleep_for(look_interval);
        const std::size_t before = std::exchange(found, parts()).size();
        if (found.size() != before) deadline = SteadyClock::now() + time_for_next_part;
    }
    return found;
}

}  // namespace farside::mpi
