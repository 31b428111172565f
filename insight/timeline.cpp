#include "insight/timeline.hpp"

#include <atomic>

#include "opal/words.hpp"

namespace farside::insight {
namespace {

constexpr std::size_t most_events = 200'000;
/// A launcher leaves a rank that it ends only a moment to write them.
constexpr std::size_t most_events_in_copy = 10'000;
constexpr std::size_t events_per_piece = 4096;
/// Like operations that follow each other this closely are one event.
constexpr Nanoseconds burst_gap = 2000;

std::uint32_t thread_number() noexcept {
    static std::atomic<std::uint32_t> threads{0};
    thread_local const std::uint32_t number = threads++;
    return number;
}

std::string as_microseconds(Nanoseconds time) {
    return concat(time / 1000, ".", concat(1000 + time % 1000).substr(1));
}

}  // namespace

Timeline::Timeline(int world_rank)
    : world_rank_(world_rank),
      clock_offset_(
          std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count() -
          now()) {}

Timeline::Timeline(const Timeline& other)
    : world_rank_(other.world_rank_),
      start_(other.start_),
      clock_offset_(other.clock_offset_),
      is_partial_(true) {
    const std::lock_guard guard(other.mutex_);
    const std::size_t kept = std::min(other.events_.size(), most_events_in_copy);
    events_.assign(other.events_.end() - static_cast<std::ptrdiff_t>(kept), other.events_.end());
    dropped_ = other.dropped_ + other.events_.size() - kept;
}

void Timeline::add_call(const Label& window, const TimedCall& timed_call) {
    add({window, timed_call, Sort::call, {}, thread_number(), 1});
}

void Timeline::add_wait(const Label& window, const TimedCall& timed_call, osc::Cause cause) {
    add({window, timed_call, Sort::wait, cause, thread_number(), 1});
}

void Timeline::add_epoch(const Label& window, const TimedCall& timed_call) {
    add({window, timed_call, Sort::epoch, {}, thread_number(), 1});
}

void Timeline::add(Event event) {
    const std::lock_guard guard(mutex_);
    const auto kind_of = [](const Event& each) {
        return std::tie(each.sort, each.timed_call.statement, each.timed_call.rank, each.window,
                        each.thread);
    };
    if (Event* last = events_.empty() ? nullptr : &events_.back();
        last && event.sort == Sort::call && event.timed_call.is_operation() &&
        kind_of(*last) == kind_of(event) &&
        event.timed_call.start - last->timed_call.end < burst_gap) {
        last->timed_call.end = event.timed_call.end;
        last->timed_call.bytes += event.timed_call.bytes;
        ++last->count;
        return;
    }
    events_.push_back(std::move(event));
    if (events_.size() <= most_events) return;
    events_.pop_front();
    ++dropped_;
}

std::string Timeline::next_events(std::uint64_t start) {
    const std::lock_guard guard(mutex_);
    std::string text;
    if (!written_) {
        written_ = 0;
        const std::string cut =
            dropped_ == 0 ? "" : concat(", without its first ", dropped_, " events");
        text = concat(R"(,
{"ph":"M","name":"process_name","pid":)",
                      world_rank_, R"(,"args":{"name":"rank )", world_rank_,
                      is_partial_ ? " (partial)" : "", cut, "\"}}");
    }
    for (std::size_t count = 0; count < events_per_piece && !events_.empty();
         ++count, ++*written_) {
        text += describe(events_.front(), start);
        events_.pop_front();
    }
    return text;
}

std::string Timeline::describe(const Event& event, std::uint64_t start) const {
    const TimedCall& timed_call = event.timed_call;
    const std::string call = name_of(timed_call.statement.call);
    const std::string name =
        event.sort == Sort::call ? call
        : event.sort == Sort::wait
            ? concat("wait for ", name_of(event.cause, timed_call.statement.call))
            : concat(call.substr(call.find("Win_") + 4), " epoch: ", *event.window);
    const char* category = event.sort == Sort::epoch   ? "epoch"
                           : event.sort == Sort::wait  ? "wait"
                           : timed_call.is_operation() ? "operation"
                                                       : "synchronisation";
    const auto opening = [&](std::string_view phase, Nanoseconds time) {
        return concat(",\n{\"ph\":", json_text(phase), ",\"name\":", json_text(name),
                      ",\"cat\":", json_text(category), ",\"pid\":", world_rank_,
                      ",\"tid\":", event.thread,
                      ",\"ts\":", as_microseconds(std::max(time + clock_offset_, start) - start));
    };
    const std::string arguments =
        concat(R"(,"args":{"window":)", json_text(*event.window),
               ",\"place\":", json_text(lines::place_of(timed_call.statement.site)),
               timed_call.rank == osc::no_rank ? "" : concat(",\"target\":", timed_call.rank),
               event.sort == Sort::call && timed_call.is_operation()
                   ? concat(",\"calls\":", event.count, ",\"bytes\":", timed_call.bytes)
                   : "",
               "}}");
    if (event.sort != Sort::epoch)
        return concat(opening("X", timed_call.start),
                      ",\"dur\":", as_microseconds(timed_call.end - timed_call.start), arguments);
    // Epochs overlap without nesting, which only asynchronous events may.
    const std::string identity =
        concat(R"(,"id2":{"local":)", json_text(hexadecimal(written_.value_or(0))), "}");
    return concat(opening("b", timed_call.start), identity, arguments, opening("e", timed_call.end),
                  identity, "}");
}

}  // namespace farside::insight
