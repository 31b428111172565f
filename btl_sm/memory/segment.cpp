#include "btl_sm/memory/segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "btl_sm/parameters.hpp"
#include "opal/bytes.hpp"
#include "opal/error.hpp"

namespace farside::btl::sm {
namespace {

[[noreturn]] void fail_in(const std::string& directory, int error) {
    const char* cure = error == EMFILE ? "Raise the limit on open files (ulimit -n)."
                                       : "Make room there, or name a writable tmpfs with "
                                         "\"--mca btl_sm_backing_directory FOLDER\".";
    fail(Status::no_memory, "cannot make shared memory in ",
         directory.empty() ? "an anonymous file" : directory, ": ", errno_text(error), ".\n", cure);
}

Descriptor create_nameless(const std::string& directory) {
    if (directory.empty()) {
        Descriptor file(memfd_create("farside", MFD_CLOEXEC));
        if (!file || fchmod(file.get(), 0600) != 0) fail_in(directory, errno);
        return file;
    }
    Descriptor file(open(directory.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
    if (file) return file;
    if (errno != EOPNOTSUPP && errno != EISDIR) fail_in(directory, errno);

    // Some sandboxes lack O_TMPFILE.
    std::string path = directory + "/farside-XXXXXX";
    Descriptor named(mkostemp(path.data(), O_CLOEXEC));
    if (!named) fail_in(directory, errno);
    unlink(path.c_str());
    return named;
}

/// Going beyond the limit would raise SIGXFSZ.
void check_file_size_limit(std::size_t size) {
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
        fail(Status::no_memory, "cannot make ", size, " bytes of shared memory: files are limited",
             " to ", limit.rlim_cur, " bytes.\nRaise that limit (ulimit -f).");
    }
}

}  // namespace

std::size_t page_size() noexcept { return static_cast<std::size_t>(getpagesize()); }

std::string backing_directory() {
    // Some sandboxes forbid the call.
    static const bool has_anonymous_files =
        Descriptor(memfd_create("farside", MFD_CLOEXEC)) || errno == EMFILE || errno == ENFILE;
    const std::string chosen = parameters::backing_directory.get();
    return chosen.empty() && !has_anonymous_files ? "/dev/shm" : chosen;
}

FreeSpace room_in(const std::string& directory) {
    struct statvfs disk {};
    if (!directory.empty() && statvfs(directory.c_str(), &disk) != 0) fail_in(directory, errno);
    // A tmpfs may have no limit, or one beyond what the machine has.
    struct sysinfo machine {};
    const std::size_t memory = sysinfo(&machine) == 0
                                   ? (machine.totalram + machine.totalswap) * machine.mem_unit
                                   : SIZE_MAX;
    if (disk.f_blocks == 0) return {memory, memory};
    return {std::min(memory, disk.f_bavail * disk.f_frsize),
            std::min(memory, disk.f_blocks * disk.f_frsize)};
}

bool is_segment(const Descriptor& file, std::uint64_t id) noexcept {
    std::uint64_t found = 0;
    return file && pread(file.get(), &found, sizeof found, 0) == sizeof found && found == id;
}

std::size_t size_of_segment(const Descriptor& file) noexcept {
    struct stat status {};
    return fstat(file.get(), &status) == 0 ? static_cast<std::size_t>(status.st_size) : 0;
}

Memory map_pages(const Descriptor& file, std::uint64_t offset, std::size_t size) {
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(),
                       static_cast<off_t>(offset));
    if (start == MAP_FAILED) {
        fail(Status::no_memory, "cannot map ", size, " bytes of shared memory: ", errno_text(errno),
             ".\nRaise the limit on address space (ulimit -v) or on mappings (vm.max_map_count).");
    }
    return {static_cast<std::byte*>(start), size};
}

Segment::Segment(const std::string& directory, std::uint64_t id, std::size_t size)
    : file_(create_nameless(directory)),
      id_(id),
      owner_(static_cast<std::uint64_t>(getpid()) << 32U | static_cast<unsigned>(file_.get())),
      anonymous_(directory.empty()) {
    check_file_size_limit(size);
    if (ftruncate(file_.get(), static_cast<off_t>(size)) != 0 ||
        pwrite(file_.get(), &id, sizeof id, 0) != sizeof id) {
        fail_in(directory, errno);
    }
}

int Segment::back(std::uint64_t offset, std::size_t size) const noexcept {
    if (anonymous_) return 0;
    // A signal undoes the whole call, so under a profiler's timer a long one would never end.
    constexpr std::size_t longest_step = 2U << 20U;
    for (std::size_t done = 0; done < size;) {
        const std::size_t step = std::min(longest_step, size - done);
        if (fallocate(file_.get(), 0, static_cast<off_t>(offset + done),
                      static_cast<off_t>(step)) == 0) {
            done += step;
        } else if (const int error = errno; error != EINTR) {
            (void)punch(offset, size);
            return error;
        }
    }
    return 0;
}

bool Segment::punch(std::uint64_t offset, std::size_t size) const noexcept {
    const auto first = static_cast<off_t>(round_up(offset, page_size()));
    const auto end = static_cast<off_t>((offset + size) / page_size() * page_size());
    return first >= end ||
           TEMP_FAILURE_RETRY(fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                        first, end - first)) == 0;
}

void Segment::make_private(Memory mapping, std::uint64_t offset) const noexcept {
    std::ignore =
        mmap(mapping.data(), mapping.size(), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file_.get(), static_cast<off_t>(offset));
}

}  // namespace farside::btl::sm
