#include "mca/accelerator/drivers.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <mutex>
#include <utility>

#include "mca/fabrics.hpp"
#include "opal/error.hpp"
#include "opal/log.hpp"
#include "opal/thread.hpp"
#include "opal/words.hpp"

namespace farside::accelerator {
namespace {

struct Vendor {
    std::string_view kind;     ///< also the name of its plugin
    std::string_view library;  ///< how its driver's file name starts
    std::string_view device;   ///< how the file starts that its driver opens to use a GPU
    std::atomic<bool> is_loaded{false};
    std::atomic<Component*> component{nullptr};
};

// Threads may look at once, and find the same. A mutex would be taken both inside and outside the
// loader's own lock.
constinit std::array<Vendor, 3> vendors{{{"cuda", "libcuda.so", "dev/nvidia"},
                                         {"rocm", "libamdhip64.so", "dev/kfd"},
                                         {"level_zero", "libze_loader.so", "dev/dri/"}}};
constinit std::atomic<std::uint64_t> loads_seen{0};  ///< of the loader's count

constinit DriverWatch newest_library(&DriverWatch::set_word);
constinit std::mutex watches_mutex;
constinit std::atomic_flag is_moving_sentinel;
constinit void* sentinel = nullptr;  ///< belongs to whoever has set that flag

std::list<DriverWatch*>& watches() {
    static auto* const all = new std::list<DriverWatch*>;  // windows may outlive static objects
    return *all;
}

void point_watches_at(const DriverWatch::Word* word) {
    const std::lock_guard lock(watches_mutex);
    newest_library.point_at(word);
    for (DriverWatch* watch : watches()) watch->point_at(word);
}

struct LibraryScan {
    std::array<bool, vendors.size()> has_driver{};
    std::uint64_t loads = 0;
};

int note_library(dl_phdr_info* library, std::size_t /*size*/, void* data) noexcept {
    auto& scan = *static_cast<LibraryScan*>(data);
    scan.loads = library->dlpi_adds;
    if (scan.loads == loads_seen) return 1;
    const std::string_view path = library->dlpi_name;
    const std::string_view file = path.substr(path.rfind('/') + 1);
    for (std::size_t index = 0; index < vendors.size(); ++index)
        scan.has_driver[index] |= file.starts_with(vendors[index].library);
    return 0;
}

void open_plugin_of(Vendor& vendor) try {
    auto& component = static_cast<Component&>(mca::load_component("accelerator", vendor.kind));
    component.bind_driver();
    vendor.component = &component;
} catch (const Error& error) {
    explain(Topic::osc, "memory of the kind ", vendor.kind, " will be refused: ", error.what());
}

bool knows_a_driver() noexcept {
    return std::ranges::any_of(vendors,
                               [](const Vendor& vendor) { return vendor.is_loaded.load(); });
}

/// Returns whether any library has been loaded since the last scan.
bool scan_libraries() {
    LibraryScan scan;
    if (dl_iterate_phdr(note_library, &scan) != 0) return false;
    for (std::size_t index = 0; index < vendors.size(); ++index) {
        if (!scan.has_driver[index] || vendors[index].is_loaded) continue;
        open_plugin_of(vendors[index]);
        vendors[index].is_loaded = true;
    }
    loads_seen = scan.loads;
    return true;
}

/// The watched link must be in a library that stays open, and the program may want to unload its
/// own. So an empty one is loaded anew behind them. A thread that is just reading the old link may
/// find anything there, so it is given up only if a later scan shows no driver.
void move_sentinel() {
    point_watches_at(&DriverWatch::set_word);
    scan_libraries();
    if (knows_a_driver()) return;
    if (sentinel) dlclose(sentinel);
    sentinel = dlopen(mca::find_own_file("farside_sentinel.so").c_str(), RTLD_LAZY | RTLD_LOCAL);
    scan_libraries();
    if (link_map* entry = nullptr;
        sentinel && !knows_a_driver() && dlinfo(sentinel, RTLD_DI_LINKMAP, &entry) == 0)
        point_watches_at(reinterpret_cast<void**>(&entry->l_next));
}

/// Loading waits for a library's constructor in any other thread, which may be waiting for this
/// one, and it overwrites this thread's dlerror(). So it is left to a new thread.
[[gnu::noinline]] void look_again() {
    constexpr std::chrono::milliseconds patience(20);
    const bool has_changed = scan_libraries();
    const bool is_off_sentinel = newest_library.word() == &DriverWatch::set_word;
    if ((is_off_sentinel && (!has_changed || knows_a_driver())) ||
        is_moving_sentinel.test_and_set())
        return;
    attempt([&] {
        run_on_new_thread([] {
            attempt(move_sentinel);
            is_moving_sentinel.clear();
        }).wait_for(patience);
    });
}

/// Libraries load a driver only to ask whether there are GPUs.
bool has_open_device(const Vendor& vendor) {
    namespace fs = std::filesystem;
    const std::string start = fs::path(mca::system_root()) / vendor.device;
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd", error)) {
        if (fs::read_symlink(entry, error).string().starts_with(start)) return true;
    }
    return false;
}

}  // namespace

bool has_any_driver() {
    if (!newest_library.is_quiet()) look_again();
    return knows_a_driver();
}

WatchRegistration::WatchRegistration(DriverWatch& watch) {
    const std::lock_guard lock(watches_mutex);
    place_ = watches().insert(watches().end(), &watch);
    watch.point_at(newest_library.word());
}

WatchRegistration::~WatchRegistration() {
    const std::lock_guard lock(watches_mutex);
    watches().erase(place_);
}

std::vector<LoadedDriver> loaded_drivers() {
    std::vector<LoadedDriver> loaded;
    if (!has_any_driver()) return loaded;
    for (const Vendor& vendor : vendors) {
        if (vendor.is_loaded) loaded.push_back({vendor.kind, vendor.component != nullptr});
    }
    return loaded;
}

Location locate(const void* address, std::size_t size, std::string_view what) {
    // Operands and results are often on the stack, and then no driver need be asked.
    if (size == 0 || is_in_live_stack(address) || !has_any_driver()) return {};
    const auto* first = static_cast<const std::byte*>(address);
    for (const Vendor& vendor : vendors) {
        Component* component = vendor.component;
        if (!component) continue;
        const Location location = component->locate(address);
        // Memory that the program has mapped itself can go on in another allocation.
        if (location.device && size > static_cast<std::size_t>(location.end - first) &&
            !component->locate(first + size - 1).device) {
            fail(Status::bad_argument, what, " has ", size, " bytes from ",
                 hexadecimal(reinterpret_cast<std::uintptr_t>(address)),
                 ", but the GPU's memory there ends after ", location.end - first, ".");
        }
        if (!location.is_host()) return location;
    }
    for (const Vendor& vendor : vendors) {
        // Without a GPU it is host memory that the program has reserved, or maps on a fault.
        if (!vendor.is_loaded || vendor.component || is_readable(address) ||
            !has_open_device(vendor))
            continue;
        fail(Status::unsupported, what, " at ",
             hexadecimal(reinterpret_cast<std::uintptr_t>(address)),
             " is memory that the CPU can't read. ", "The program uses a GPU through ", vendor.kind,
             ", for which Farside has no ",
             "plugin that works. Copy the data to host memory, or use an MPI that takes it.");
    }
    return {};
}

bool is_readable(const void* address) noexcept {
    // The kernel reads the signal set before it finds fault with the first argument.
    constexpr std::uintptr_t set_size = 8;
    const std::uintptr_t word = reinterpret_cast<std::uintptr_t>(address) / set_size * set_size;
    const int earlier = errno;
    syscall(SYS_rt_sigprocmask, -1, word, nullptr, set_size);
    return std::exchange(errno, earlier) != EFAULT && word != 0;
}

}  // namespace farside::accelerator
