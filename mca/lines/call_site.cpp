#include "mca/lines/call_site.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <mutex>
#include <span>

#include "opal/words.hpp"

namespace farside {
namespace {

struct StackFrame {
    std::uintptr_t address;
    std::uintptr_t stack;  ///< its lowest address
};

/// From here up to the program's first frame.
struct Backtrace {
    std::array<StackFrame, 64> frames{};
    std::size_t depth = 0;
    bool reached_program = false;
};

Dl_info owner_of_code(std::uintptr_t return_address) noexcept {
    Dl_info owner{};
    dladdr(reinterpret_cast<const void*>(return_address - 1), &owner);
    return owner;
}

/// Unlike dladdr(), this doesn't wait while another thread runs a library's constructor.
std::string_view file_of_code(std::uintptr_t return_address) noexcept {
    struct Search {
        std::uintptr_t address;
        const char* path = "";
    } search{return_address - 1};
    const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* state) {
        Search& wanted = *static_cast<Search*>(state);
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
            if (segment.p_type == PT_LOAD &&
                wanted.address - object->dlpi_addr - segment.p_vaddr < segment.p_memsz) {
                wanted.path = object->dlpi_name;
                return 1;
            }
        }
        return 0;
    };
    dl_iterate_phdr(visit, &search);
    return base_name(search.path);
}

bool is_programs(std::uintptr_t address) noexcept {
    const detail::KnownFrame& known = detail::frame_slot(address);
    if (known.address.load(std::memory_order_acquire) == address)
        return known.size == detail::programs;
    constexpr std::array ours{"libmpi", "libpmpi", "libopen-", "mca_", "libfarside", "farside_"};
    const std::string_view file = file_of_code(address);
    return file.find(".so") == std::string_view::npos ||
           std::ranges::none_of(ours, [&](const char* prefix) { return file.starts_with(prefix); });
}

Backtrace take_backtrace() noexcept {
    Backtrace trace;
    const auto step = [](_Unwind_Context* context, void* state) {
        Backtrace& so_far = *static_cast<Backtrace*>(state);
        const StackFrame frame{_Unwind_GetIP(context), _Unwind_GetCFA(context)};
        if (frame.address == 0 || so_far.depth == so_far.frames.size()) return _URC_NORMAL_STOP;
        // A sanitizer's wrapper of the unwinder may come first.
        const bool is_program = is_programs(frame.address);
        if (is_program && so_far.depth == 0) return _URC_NO_REASON;
        so_far.frames[so_far.depth++] = frame;
        so_far.reached_program = is_program;
        return is_program ? _URC_NORMAL_STOP : _URC_NO_REASON;
    };
    _Unwind_Backtrace(step, &trace);
    return trace;
}

void remember_frame(std::uintptr_t address, std::uintptr_t size, std::uintptr_t offset) noexcept {
    static std::mutex mutex;
    static std::size_t count = 0;
    const std::lock_guard guard(mutex);
    detail::KnownFrame& known = detail::frame_slot(address);
    if (known.address.load() == address || count == detail::known_frame_slots * 3 / 4) return;
    ++count;
    known.size = static_cast<std::uint32_t>(size);
    known.next_offset = static_cast<std::uint32_t>(offset);
    known.address.store(address, std::memory_order_release);
}

/// Where a return address is kept depends on the architecture, so it is sought.
[[gnu::no_sanitize_address]] std::optional<std::uintptr_t> offset_of_return_address(
    StackFrame frame, StackFrame caller) noexcept {
    constexpr std::uintptr_t largest = 1U << 16U;
    const std::uintptr_t size = caller.stack - frame.stack;
    for (std::uintptr_t end = size <= largest ? size : 0; end >= sizeof end; end -= sizeof end) {
        const std::uintptr_t offset = end - sizeof end;
        if (*reinterpret_cast<const std::uintptr_t*>(frame.stack + offset) == caller.address)
            return offset;
    }
    return std::nullopt;
}

}  // namespace

constinit decltype(detail::known_frames) detail::known_frames{};

CallSite detail::unwind_and_learn() noexcept {
    const Backtrace trace = take_backtrace();
    if (!trace.reached_program) return CallSite::unknown;
    for (std::size_t index = 0; index + 1 < trace.depth; ++index) {
        const StackFrame frame = trace.frames[index];
        const StackFrame caller = trace.frames[index + 1];
        if (const auto offset = offset_of_return_address(frame, caller))
            remember_frame(frame.address, caller.stack - frame.stack, *offset);
    }
    const std::uintptr_t site = trace.frames[trace.depth - 1].address;
    remember_frame(site, detail::programs, 0);
    return CallSite{site};
}

std::optional<std::ptrdiff_t> find_call_site(const void* return_address,
                                             const std::byte* top) noexcept {
    if (is_programs(reinterpret_cast<std::uintptr_t>(return_address))) return std::nullopt;
    const Backtrace trace = take_backtrace();
    if (!trace.reached_program || trace.depth < 2) return std::nullopt;
    const StackFrame binding = trace.frames[trace.depth - 2];
    const auto offset = offset_of_return_address(binding, trace.frames[trace.depth - 1]);
    if (!offset) return std::nullopt;
    return binding.stack + *offset - reinterpret_cast<std::uintptr_t>(top);
}

std::string enclosing_mpi_call() {
    const Backtrace trace = take_backtrace();
    for (std::size_t index = trace.depth - (trace.reached_program ? 1 : 0); index-- > 0;) {
        const char* symbol = owner_of_code(trace.frames[index].address).dli_sname;
        std::string_view name = symbol ? symbol : "";
        if (name.starts_with("PMPI_")) name.remove_prefix(1);
        // In capitals it is one of Fortran's names, and C's is further in.
        if (name.starts_with("MPI_") && name.back() >= 'a') return std::string(name);
    }
    return "an MPI call";
}

std::string symbol_and_offset(CallSite site) {
    const auto address = static_cast<std::uintptr_t>(site);
    const Dl_info owner = owner_of_code(address);
    if (!owner.dli_fname) return "an unknown place";
    const auto from = [&](const void* start) {
        return "+" + hexadecimal(address - reinterpret_cast<std::uintptr_t>(start));
    };
    const std::string_view file = base_name(owner.dli_fname);
    return owner.dli_sname ? concat(owner.dli_sname, from(owner.dli_saddr), " in ", file)
                           : concat(file, from(owner.dli_fbase));
}

}  // namespace farside
