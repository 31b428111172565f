#include "insight/watched_window.hpp"

namespace farside::insight {
namespace {

using osc::Kind;

Use atomic_use(Op op) noexcept { return op == Op::no_op ? Use::atomic_read : Use::atomic_write; }

osc::Buffer one_element(const void* address, const osc::Target& target) noexcept {
    return {const_cast<void*>(address), 1, target.type};
}

}  // namespace

WatchedWindow::WatchedWindow(SharedState& shared, Ref<osc::Window> inner, osc::Flavor flavor)
    : shared_(shared),
      inner_(std::move(inner)),
      recorder_(inner_->inspector(), flavor, shared.options.profile,
                shared.options.trace ? &shared.timeline : nullptr) {
    if (shared.options.check) checker_.emplace(shared.findings, *inner_, flavor);
    const std::lock_guard guard(shared.mutex);
    shared.windows.insert(this);
}

WatchedWindow::~WatchedWindow() {
    const std::lock_guard guard(shared_.mutex);
    shared_.windows.erase(this);
}

void WatchedWindow::settle() {
    const std::optional<Statement> opening = recorder_.open_epoch();
    if (checker_) checker_->at_finalize(opening ? &*opening : nullptr);
    recorder_.close(shared_.profile);
}

void WatchedWindow::operate(Kind kind, const Arguments& arguments, Extras* extras, auto issue) {
    const Statement statement{lines::program_site(), call_of(kind, extras)};
    Recorder::CallTimer timer(recorder_,
                              {statement, 0, 0, arguments.target.rank, arguments.bytes()});
    issue();
    if (checker_) checker_->after_operation(statement, arguments, extras);
    timer.end();
}

void WatchedWindow::put(const Buffer& origin, const Target& target, Extras* extras) {
    operate(Kind::put, {target, Use::write, {origin}}, extras,
            [&] { inner_->put(origin, target, extras); });
}

void WatchedWindow::get(const Buffer& result, const Target& target, Extras* extras) {
    operate(Kind::get, {target, Use::read, {}, result}, extras,
            [&] { inner_->get(result, target, extras); });
}

void WatchedWindow::accumulate(const Buffer& origin, const Target& target, Op op, Extras* extras) {
    operate(Kind::accumulate, {target, Use::atomic_write, {origin}}, extras,
            [&] { inner_->accumulate(origin, target, op, extras); });
}

void WatchedWindow::get_accumulate(const Buffer& origin, const Buffer& result, const Target& target,
                                   Op op, Extras* extras) {
    Arguments arguments{target, atomic_use(op), {}, result};
    if (op != Op::no_op) arguments.sources[0] = origin;
    operate(Kind::get_accumulate, arguments, extras,
            [&] { inner_->get_accumulate(origin, result, target, op, extras); });
}

void WatchedWindow::fetch_and_op(const void* origin, void* result, const Target& target, Op op) {
    Arguments arguments{target, atomic_use(op), {}, one_element(result, target)};
    if (op != Op::no_op) arguments.sources[0] = one_element(origin, target);
    operate(Kind::fetch_and_op, arguments, nullptr,
            [&] { inner_->fetch_and_op(origin, result, target, op); });
}

void WatchedWindow::compare_and_swap(const void* origin, const void* expected, void* result,
                                     const Target& target) {
    operate(Kind::compare_and_swap,
            {target,
             Use::atomic_write,
             {one_element(origin, target), one_element(expected, target)},
             one_element(result, target)},
            nullptr, [&] { inner_->compare_and_swap(origin, expected, result, target); });
}

Statement WatchedWindow::visit(Call call, auto body) {
    const Statement statement{lines::program_site(), call};
    Recorder::CallTimer timer(recorder_, {statement});
    body(statement);
    timer.end();
    return statement;
}

void WatchedWindow::fence(Assertions assertions) {
    visit(Call::fence, [&](const Statement& statement) {
        // Inside another epoch the engine will refuse it.
        if (checker_ && !recorder_.open_epoch()) checker_->before_fence({statement, assertions});
        assertions.site = statement.site;
        inner_->fence(assertions);
        if (checker_) checker_->after_fence({statement, assertions});
    });
}

void WatchedWindow::post(std::span<const int> ranks, Assertions assertions) {
    const Statement statement = visit(Call::post, [&](const Statement& own) {
        assertions.site = own.site;
        inner_->post(ranks, assertions);
    });
    if (checker_) checker_->after_post({statement, assertions});
}

void WatchedWindow::start(std::span<const int> ranks, Assertions assertions) {
    const Statement statement{lines::program_site(), Call::start};
    Recorder::CallTimer timer(recorder_, {statement}, true);
    assertions.site = statement.site;
    inner_->start(ranks, assertions);
    timer.end(ranks);
    if (checker_) checker_->after_start({statement, assertions});
}

void WatchedWindow::complete() {
    visit(Call::complete, [&](const Statement& statement) {
        if (checker_) checker_->before_complete(statement);
        inner_->complete();
    });
}

void WatchedWindow::wait() {
    const Statement statement = visit(Call::wait, [&](auto) { inner_->wait(); });
    if (checker_) checker_->after_wait(statement);
}

bool WatchedWindow::test() {
    if (!inner_->test()) return false;
    const Statement statement = visit(Call::test, [](auto) {});
    if (checker_) checker_->after_wait(statement);
    return true;
}

void WatchedWindow::lock(osc::LockKind kind, int rank, Assertions assertions) {
    assertions.site = lines::program_site();
    Recorder::CallTimer timer(recorder_, {{assertions.site, Call::lock}, 0, 0, rank},
                              kind == osc::LockKind::exclusive);
    inner_->lock(kind, rank, assertions);
    timer.end(std::span(&rank, assertions.no_check ? 0 : 1));
}

void WatchedWindow::lock_all(Assertions assertions) {
    assertions.site = lines::program_site();
    Recorder::CallTimer timer(recorder_, {{assertions.site, Call::lock_all}});
    inner_->lock_all(assertions);
    timer.end(std::span(&osc::no_rank, assertions.no_check ? 0 : 1));
}

void WatchedWindow::completing(Call call, void (Window::*end)()) {
    visit(call, [&](const Statement& statement) {
        if (checker_) checker_->before_completion(statement, std::nullopt);
        (*inner_.*end)();
    });
}

void WatchedWindow::completing(Call call, void (Window::*end)(int), int rank) {
    const Statement statement{lines::program_site(), call};
    Recorder::CallTimer timer(recorder_, {statement, 0, 0, rank});
    if (checker_) checker_->before_completion(statement, rank);
    (*inner_.*end)(rank);
    timer.end();
}

/// The host has promised the program these results, so it may use them.
void WatchedWindow::await_results(int rank) {
    if (checker_)
        checker_->before_completion({lines::program_site(), call_of(Kind::get, nullptr)}, rank);
    inner_->await_results(rank);
}

void WatchedWindow::set_notify_count(int count) {
    inner_->set_notify_count(count);
    if (checker_) checker_->after_counters_made();
}

void WatchedWindow::wait_notify(int index, std::uint64_t threshold) {
    visit(Call::wait_notify, [&](auto) { inner_->wait_notify(index, threshold); });
}

void WatchedWindow::close() {
    visit(Call::free, [&](auto) { inner_->close(); });
    const std::lock_guard guard(shared_.mutex);
    recorder_.close(shared_.profile);
    shared_.windows.erase(this);
}

}  // namespace farside::insight
