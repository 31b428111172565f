#include "mca/accelerator/drivers.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <climits>
#include <utility>

#include "opal/error.hpp"
#include "opal/log.hpp"

namespace farside::accelerator {
namespace {

struct Vendor {
    std::string_view kind;     ///< also the name of its plugin
    std::string_view library;  ///< how its driver's file name starts
    std::atomic<bool> is_loaded{false};
    std::atomic<Component*> component{nullptr};
};

// Threads may look at once, and find the same. A mutex would be taken both inside and outside the
// loader's own lock.
constinit std::array<Vendor, 3> vendors{
    {{"cuda", "libcuda.so"}, {"rocm", "libamdhip64.so"}, {"level_zero", "libze_loader.so"}}};
constinit DriverWatch newest_library;

struct LibraryScan {
    std::array<bool, vendors.size()> has_driver{};
    std::array<char, PATH_MAX> last{};
};

int note_library(dl_phdr_info* library, std::size_t /*size*/, void* data) noexcept {
    auto& scan = *static_cast<LibraryScan*>(data);
    const std::string_view path = library->dlpi_name;
    const std::string_view file = path.substr(path.rfind('/') + 1);
    for (std::size_t index = 0; index < vendors.size(); ++index)
        scan.has_driver[index] |= file.starts_with(vendors[index].library);
    scan.last[path.copy(scan.last.data(), scan.last.size() - 1)] = '\0';
    return 0;
}

void open_plugin_of(Vendor& vendor) try {
    auto& component = static_cast<Component&>(mca::load_component("accelerator", vendor.kind));
    component.bind_driver();
    vendor.component = &component;
} catch (const Error& error) {
    explain(Topic::osc, "memory of the kind ", vendor.kind, " will be refused: ", error.what());
}

[[gnu::noinline]] void scan_libraries() {
    LibraryScan scan;
    dl_iterate_phdr(note_library, &scan);
    // It stays open for good, since windows go on reading its link. Only a scan that follows the
    // opening is sure to have seen all that comes before it.
    void* last = dlopen(scan.last.data(), RTLD_LAZY | RTLD_NOLOAD);
    dl_iterate_phdr(note_library, &scan);
    for (std::size_t index = 0; index < vendors.size(); ++index) {
        if (!scan.has_driver[index] || vendors[index].is_loaded) continue;
        open_plugin_of(vendors[index]);
        vendors[index].is_loaded = true;
    }
    if (link_map* entry = nullptr; last && dlinfo(last, RTLD_DI_LINKMAP, &entry) == 0)
        newest_library = DriverWatch(reinterpret_cast<void**>(&entry->l_next));
}

bool has_any_driver() {
    if (!newest_library.is_quiet()) scan_libraries();
    for (const Vendor& vendor : vendors) {
        if (vendor.is_loaded) return true;
    }
    return false;
}

std::string in_hex(const void* address) {
    std::array<char, 2 * sizeof address> digits{};
    const auto value = reinterpret_cast<std::uintptr_t>(address);
    return "0x" +
           std::string(digits.begin(), std::to_chars(digits.begin(), digits.end(), value, 16).ptr);
}

/// Operands and results are often there, and then no driver need be asked.
bool is_in_live_stack(const void* address) noexcept {
    struct Bounds {
        std::uintptr_t low = 0;
        std::size_t size = 0;
    };
    thread_local const Bounds stack = [] {
        pthread_attr_t attributes;
        void* low = nullptr;
        std::size_t size = 0;
        if (pthread_getattr_np(pthread_self(), &attributes) != 0) return Bounds{};
        pthread_attr_getstack(&attributes, &low, &size);
        pthread_attr_destroy(&attributes);
        return Bounds{reinterpret_cast<std::uintptr_t>(low), size};
    }();
    const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - stack.low;
    const auto there = reinterpret_cast<std::uintptr_t>(address) - stack.low;
    return here <= there && there < stack.size;
}

}  // namespace

DriverWatch look_for_drivers() {
    if (!newest_library.is_quiet()) scan_libraries();
    // Read first: a driver that another thread finds later is then behind this word.
    const DriverWatch watch = newest_library;
    return has_any_driver() ? DriverWatch() : watch;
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
    if (size == 0 || !has_any_driver() || is_in_live_stack(address)) return {};
    const auto* first = static_cast<const std::byte*>(address);
    std::string_view unserved;
    for (const Vendor& vendor : vendors) {
        Component* component = vendor.component;
        if (!component) {
            if (vendor.is_loaded) unserved = vendor.kind;
            continue;
        }
        const Location location = component->locate(address);
        // Memory that the program has mapped itself can go on in another allocation.
        if (location.device && size > static_cast<std::size_t>(location.end - first) &&
            !component->locate(first + size - 1).device) {
            fail(Status::bad_argument, what, " has ", size, " bytes from ", in_hex(address),
                 ", but the GPU's memory there ends after ", location.end - first, ".");
        }
        if (!location.is_host()) return location;
    }
    if (!unserved.empty() && !is_readable(address)) {
        fail(Status::unsupported, what, " at ", in_hex(address),
             " is memory that the CPU can't read. ", "The program has loaded a driver for ",
             unserved, ", for which Farside has no ",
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
