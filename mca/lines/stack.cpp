#include "mca/lines/stack.hpp"

#include <pthread.h>
#include <unwind.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "mca/lines/hash.hpp"
#include "mca/lines/lines.hpp"
#include "mca/lines/python.hpp"
#include "opal/thread.hpp"

namespace farside::lines {
namespace {

constexpr std::size_t most_native_frames = 24;
constexpr std::size_t most_stacks = 1U << 14U;
constexpr std::size_t most_steps = 1U << 16U;
/// No address in a program has this bit.
constexpr std::uintptr_t stack_mark = ~(UINTPTR_MAX >> 1U);

struct NativeFrame {
    CallSite site;
    std::uintptr_t bottom;  ///< its lowest address
};

/// Calls `visit(frame, context)` from the frame of `first` outwards, while it returns true.
/// A coroutine's stack may end in any address, on which the unwinder would crash, so it has only
/// that first frame.
template <class Visitor>
void unwind_from(CallSite first, Visitor visit) noexcept {
    auto step = [&, found = false](_Unwind_Context* context) mutable {
        const NativeFrame frame{CallSite{_Unwind_GetIP(context)}, _Unwind_GetCFA(context)};
        found = found || frame.site == first;
        if (frame.site == CallSite::unknown) return false;
        return !found ||
               (visit(frame, context) && is_in_live_stack(reinterpret_cast<void*>(frame.bottom)));
    };
    _Unwind_Backtrace(
        [](_Unwind_Context* context, void* state) {
            return (*static_cast<decltype(step)*>(state))(context) ? _URC_NO_REASON
                                                                   : _URC_NORMAL_STOP;
        },
        &step);
}

std::vector<NativeFrame> frames_from(CallSite first) {
    std::vector<NativeFrame> frames;
    frames.reserve(most_native_frames);
    unwind_from(first, [&](NativeFrame frame, _Unwind_Context* /*context*/) {
        frames.push_back(frame);
        return frames.size() < most_native_frames;
    });
    return frames;
}

[[gnu::no_sanitize_address]] std::uintptr_t word_at(std::uintptr_t address) noexcept {
    return *reinterpret_cast<const volatile std::uintptr_t*>(address);
}

/// Gives each stack a site, by a hash that the caller has taken of it.
class StackTable {
public:
    /// Once the table is full, the site is `innermost`.
    CallSite site_for(std::uint64_t hash, CallSite innermost, auto make) {
        const std::lock_guard guard(mutex_);
        if (const auto known = sites_.find(hash); known != sites_.end()) return known->second;
        if (stacks_.size() == most_stacks) return innermost;
        stacks_.push_back(make());
        return sites_[hash] = CallSite{stack_mark | (stacks_.size() - 1)};
    }
    const Stack& at(CallSite site) {
        const std::lock_guard guard(mutex_);
        return stacks_.at(static_cast<std::uintptr_t>(site) & ~stack_mark);
    }

private:
    std::mutex mutex_;
    std::deque<Stack> stacks_;
    std::unordered_map<std::uint64_t, CallSite> sites_;
};

StackTable& stack_table() {
    static auto& table = *new StackTable;  // outlives exit handlers
    return table;
}

CallSite site_for(std::span<const NativeFrame> frames, std::uint64_t hash) {
    for (const NativeFrame& frame : frames)
        hash = mix(hash, static_cast<std::uintptr_t>(frame.site));
    return stack_table().site_for(hash, frames.front().site, [&] {
        Stack stack{{}, python::lines_to_program()};
        for (const NativeFrame& frame : frames) stack.native.push_back(frame.site);
        return stack;
    });
}

/// Spares the unwinder. A path is a thread, a depth of its stack, and the return addresses met so
/// far; each has a step, which says where the next return address is kept, or which site it ends
/// in. So only places on the thread's own stack are ever read.
class KnownPaths {
public:
    static std::uint64_t start(CallSite innermost, const void* depth) noexcept {
        // A thread's name is an address on its stack, which would cancel the depth's upper bits.
        return mix(mix(mix(0, pthread_self()), reinterpret_cast<std::uintptr_t>(depth)),
                   static_cast<std::uintptr_t>(innermost));
    }

    std::optional<CallSite> follow(std::uint64_t path) {
        const std::lock_guard guard(mutex_);
        for (auto step = steps_.find(path); step != steps_.end(); step = steps_.find(path)) {
            if (step->second.next == 0) return step->second.site;
            path = mix(path, word_at(step->second.next));
        }
        return std::nullopt;
    }

    void learn(std::uint64_t path, std::span<const NativeFrame> frames, CallSite site) {
        const std::lock_guard guard(mutex_);
        if (steps_.size() > most_steps) steps_.clear();
        for (std::size_t index = 1; index < frames.size(); ++index) {
            // Where a return address is kept depends on the architecture, so it is sought.
            const auto wanted = static_cast<std::uintptr_t>(frames[index].site);
            const std::uintptr_t lowest = frames[index - 1].bottom;
            std::uintptr_t place = frames[index].bottom - sizeof place;
            if (place - lowest > 1U << 20U) return;  // on another stack
            while (place >= lowest && word_at(place) != wanted) place -= sizeof place;
            if (place < lowest) return;
            steps_[path] = {place, CallSite::unknown};
            path = mix(path, wanted);
        }
        steps_[path] = {0, site};
    }

private:
    struct Step {
        std::uintptr_t next;
        CallSite site;
    };

    std::mutex mutex_;
    std::unordered_map<std::uint64_t, Step> steps_;
};

enum class Extent : std::uint8_t { to_programs_own, whole };

CallSite site_of_stack(CallSite innermost, const void* depth, Extent extent) {
    static auto& paths = *new KnownPaths;  // outlives exit handlers
    const std::uint64_t path =
        mix(KnownPaths::start(innermost, depth), static_cast<std::uint64_t>(extent));
    if (const std::optional<CallSite> known = paths.follow(path)) return *known;
    std::vector<NativeFrame> frames = frames_from(innermost);
    if (frames.empty()) return innermost;
    bool needs_stack = extent == Extent::whole;
    if (!needs_stack) {
        const auto own = std::ranges::find_if(frames, is_programs_own, &NativeFrame::site);
        needs_stack = own != frames.end() && own != frames.begin();
        if (own != frames.end()) frames.erase(own + 1, frames.end());
    }
    const CallSite site = needs_stack ? site_for(frames, 0) : innermost;
    paths.learn(path, frames, site);
    return site;
}

/// The registers that a function keeps for its caller, by their numbers in DWARF.
#if defined(__x86_64__)
constexpr std::array preserved_registers{3, 6, 12, 13, 14, 15};
#elif defined(__aarch64__)
constexpr std::array preserved_registers{19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
#else
constexpr std::array<int, 0> preserved_registers{};
#endif

}  // namespace

Stack capture_stack() {
    Stack stack{{}, python::lines_to_program()};
    for (const NativeFrame& frame : frames_from(call_site())) stack.native.push_back(frame.site);
    return stack;
}

CallSite stack_site() noexcept try {
    if (python::hash_of_frames() != 0) return python_site();
    return site_of_stack(call_site(), __builtin_dwarf_cfa(), Extent::whole);
} catch (const std::exception&) {
    return call_site();
}

CallSite python_site() noexcept try {
    const NativeFrame innermost{call_site(), 0};
    const std::uint64_t hash = python::hash_of_frames();
    return hash == 0 ? innermost.site : site_for({&innermost, 1}, hash);
} catch (const std::exception&) {
    return call_site();
}

CallSite program_site() noexcept try {
    static constinit std::array<std::atomic<CallSite>, 1021> own_sites{};
    const CallSite innermost = call_site();
    auto& known = own_sites[static_cast<std::uintptr_t>(innermost) % own_sites.size()];
    if (known.load(std::memory_order_relaxed) == innermost || innermost == CallSite::unknown)
        return innermost;
    if (python::hash_of_frames() != 0) return python_site();
    const CallSite site = site_of_stack(innermost, __builtin_dwarf_cfa(), Extent::to_programs_own);
    if (site == innermost && is_programs_own(site)) known.store(site, std::memory_order_relaxed);
    return site;
} catch (const std::exception&) {
    return call_site();
}

const Stack* stack_of(CallSite site) {
    const bool is_stack = (static_cast<std::uintptr_t>(site) & stack_mark) != 0;
    return is_stack ? &stack_table().at(site) : nullptr;
}

std::optional<std::uint64_t> hash_of_variables() noexcept {
    constexpr int frames_hashed = 6;
    constexpr std::uintptr_t most_of_a_frame = 1U << 14U;
    if (preserved_registers.empty() || python::hash_of_frames() != 0) return std::nullopt;
    std::optional<std::uint64_t> hash;
    std::uintptr_t from = 0;
    int frames = 0;
    unwind_from(call_site(), [&](NativeFrame frame, _Unwind_Context* context) {
        if (!hash) {
            hash = static_cast<std::uintptr_t>(frame.site);
            for (const int number : preserved_registers)
                hash = mix(*hash, _Unwind_GetGR(context, number));
        } else if (frame.bottom - from <= most_of_a_frame) {
            for (; from < frame.bottom; from += sizeof from) hash = mix(*hash, word_at(from));
        } else {
            return false;
        }
        from = frame.bottom;
        return frames++ < frames_hashed;
    });
    return frames > 1 ? hash : std::nullopt;
}

}  // namespace farside::lines
