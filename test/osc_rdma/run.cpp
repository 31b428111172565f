#include <algorithm>
#include <mutex>
#include <thread>

#include "test/mca/datatype/random.hpp"
#include "test/osc_rdma/program.hpp"

namespace farside::test::model {
namespace {

/// The first difference that any rank finds. All carry on, so that none is left waiting.
class Verdict {
public:
    void report(std::string text) {
        const std::scoped_lock lock(mutex_);
        if (!first) first = std::move(text);
    }

    std::optional<std::string> first;

private:
    std::mutex mutex_;
};

/// Operations that have been issued by one thread, and are not known to be complete.
using Unsettled = std::vector<Operation*>;

/// One rank's part in a program.
class Player {
public:
    Player(Program& program, Rank& rank, Verdict& verdict)
        : program_(program),
          rank_(rank),
          me_(rank.rank()),
          size_(program.memories[me_].size),
          verdict_(verdict),
          random_(program.seed + me_) {}

    void play() {
        open_window();
        for (Phase& phase : program_.phases) {
            play(phase);
            ++phase_number_;
        }
        unrelated_->close();
        window_->close();
        window_ = {};
        if (arena_) arena_->free(memory_);
    }

private:
    [[nodiscard]] bool is_dynamic() const { return program_.window.flavor == osc::Flavor::dynamic; }

    /// A copy in the driver's memory, or for some choices null.
    [[nodiscard]] std::shared_ptr<DeviceBytes> maybe_on_device(ByteView contents,
                                                               std::uint64_t choice) const {
        using enum DeviceBytes::Kind;
        const std::uint64_t kind = Random(program_.seed + choice).below(8);
        if (!program_.uses_device || contents.empty() || kind < 2) return nullptr;
        return std::make_shared<DeviceBytes>(kind == 2 ? managed : device, contents);
    }

    void open_window() {
        osc::WindowConfig config = program_.window;
        const bool own_memory = config.flavor == osc::Flavor::create || is_dynamic();
        if (own_memory && program_.memories[me_].from_arena && size_ != 0) {
            arena_ = btl::load_component("sm").shared_memory();
            memory_ = arena_->allocate(size_);
        } else if (own_memory) {
            heap_.resize(size_);
            on_device_ = maybe_on_device(heap_, me_);
            memory_ = on_device_ ? on_device_->data() : heap_.data();
        }
        if (!is_dynamic()) {
            config.base = memory_;
            config.size = size_;
            config.displacement_unit = program_.memories[me_].displacement_unit;
        }
        window_ = rank_.create_window(config);
        if (!own_memory) memory_ = window_->local_segment().base;
        addresses_ = rank_.gather(reinterpret_cast<std::ptrdiff_t>(memory_));
        if (program_.notifies) window_->set_notify_count(counters);
        unrelated_ = rank_.create_window({});
    }

    /// In adjacent regions, cut anew for each phase.
    std::vector<std::byte*> attach() {
        std::vector<std::byte*> regions;
        for (std::size_t start = 0; is_dynamic() && start < size_;) {
            const std::size_t left = size_ - start;
            const std::size_t length = random_.one_in(2) ? left : 1 + random_.below(left);
            window_->attach(regions.emplace_back(memory_ + start), length);
            start += length;
        }
        return regions;
    }

    void play(Phase& phase) {
        const std::vector<std::byte*> regions = attach();
        on_device_ ? on_device_->write(phase.before[me_])
                   : void(std::ranges::copy(phase.before[me_], memory_));
        rank_.barrier();
        switch (phase.sync) {
            case Sync::fence: play_fences(phase); break;
            case Sync::post_start: play_posts(phase); break;
            case Sync::passive:
                for (auto& epoch : phase.epochs)
                    play_locks(epoch[me_], {.no_check = phase.asserts});
                rank_.barrier();
        }
        compare(phase.after[me_],
                on_device_ ? ByteView(heap_ = on_device_->read()) : ByteView(memory_, size_),
                "the window");
        for (int index = 0; program_.notifies && index < counters; ++index) {
            const std::uint64_t expected = phase.notifications[me_][index];
            const std::uint64_t value = window_->reset_notify_value(index);
            if (value != expected) report("counter ", index, " is ", value, ", not ", expected);
        }
        for (std::byte* region : regions) window_->detach(region);
    }

    void play_fences(Phase& phase) {
        window_->fence({.no_precede = phase.asserts});
        for (auto& epoch : phase.epochs) {
            issue_all(epoch[me_]);
            window_->fence({.no_succeed = phase.asserts && &epoch == &phase.epochs.back()});
            settle(unsettled_);
        }
    }

    void play_posts(Phase& phase) {
        const osc::Assertions assertions{.no_check = phase.asserts};
        for (auto& epoch : phase.epochs) {
            std::vector<int> origins;
            for (int origin = 0; origin < rank_.size(); ++origin) {
                const std::vector<int>& targets = epoch[origin].targets;
                if (std::count(targets.begin(), targets.end(), me_) != 0) origins.push_back(origin);
            }
            window_->post(origins, assertions);
            if (assertions.no_check) rank_.barrier();
            window_->start(epoch[me_].targets, assertions);
            issue_all(epoch[me_]);
            window_->complete();
            settle(unsettled_);
            if (random_.one_in(2)) {
                window_->wait();
            } else {
                while (!window_->test()) continue;
            }
        }
    }

    /// Calls `work(target, unsettled)` for each target, with the access's threads sharing them out.
    void share_out(const Access& access, const std::function<void(int, Unsettled&)>& work) {
        std::vector<Unsettled> left(access.threads);
        const auto run = [&](int thread) {
            for (std::size_t index = thread; index < access.targets.size();
                 index += access.threads) {
                work(access.targets[index], left[thread]);
            }
        };
        std::vector<std::jthread> team;
        for (int thread = 1; thread < access.threads; ++thread) team.emplace_back(run, thread);
        run(0);
        team.clear();
        for (const Unsettled& some : left)
            unsettled_.insert(unsettled_.end(), some.begin(), some.end());
    }

    void issue_to(Access& access, int target, Unsettled& unsettled) {
        for (Operation& operation : access.operations) {
            if (operation.target == target) issue(operation, unsettled);
        }
    }

    void issue_all(Access& access) {
        if (access.threads > 1) {
            return share_out(access,
                             [&](int target, Unsettled& mine) { issue_to(access, target, mine); });
        }
        for (Operation& operation : access.operations) issue(operation, unsettled_);
    }

    void play_locks(Access& access, osc::Assertions assertions) {
        using enum osc::LockKind;
        if (access.locking == Locking::all) {
            window_->lock_all(assertions);
            issue_all(access);
            window_->unlock_all();
            return settle(unsettled_);
        }
        if (access.locking == Locking::one_by_one) {
            return share_out(access, [&](int target, Unsettled& mine) {
                window_->lock((access.exclusive >> target & 1U) != 0 ? exclusive : shared, target,
                              assertions);
                issue_to(access, target, mine);
                window_->unlock(target);
                settle(mine);
            });
        }
        const bool nested = access.locking == Locking::nested;
        std::vector<int> order = access.targets;
        if (nested) std::ranges::sort(order);
        for (const int target : order) {
            window_->lock(nested ? exclusive : shared, target, assertions);
            if (access.threads == 1) continue;
            std::thread([&] {
                unrelated_->lock(shared, target, {});
                unrelated_->unlock(target);
            }).join();
        }
        issue_all(access);
        for (const int target : access.targets) {
            window_->unlock(target);
            settle(unsettled_, target);
        }
    }

    void issue(Operation& operation, Unsettled& unsettled) {
        flush(operation.first, operation.target, unsettled);
        call(operation);
        // A program may free its types as soon as the call returns.
        operation.type = operation.origin.type = operation.result.type = {};
        if (operation.then == Then::wait && operation.extras.wants_request)
            return settle(operation);
        unsettled.push_back(&operation);
        flush(operation.then, operation.target, unsettled);
    }

    void flush(Then how, int target, Unsettled& unsettled) {
        switch (how) {
            case Then::go_on:
            case Then::wait: return;
            case Then::flush: window_->flush(target); return settle(unsettled, target);
            case Then::flush_local: window_->flush_local(target); return settle(unsettled, target);
            case Then::flush_all: window_->flush_all(); return settle(unsettled);
            case Then::flush_local_all: window_->flush_local_all(); return settle(unsettled);
        }
    }

    void call(Operation& operation) {
        std::uint64_t choice = operation.offset * 3 + operation.count;
        const auto address_of = [&](Bytes& memory, std::shared_ptr<DeviceBytes>& copy) {
            copy = maybe_on_device(memory, ++choice);
            return copy ? copy->data() : memory.data();
        };
        const auto buffer = [&](Local& local) {
            const auto start = reinterpret_cast<std::intptr_t>(
                local.in_window ? memory_ : address_of(local.memory, local.on_device));
            return osc::Buffer{reinterpret_cast<void*>(start + local.base), local.count,
                               local.type.get()};
        };
        const osc::Buffer origin = buffer(operation.origin);
        const osc::Buffer result = buffer(operation.result);
        const std::ptrdiff_t displacement =
            is_dynamic() ? addresses_[operation.target] + operation.offset
                         : operation.offset / program_.memories[operation.target].displacement_unit;
        const osc::Target target{operation.target, displacement, operation.count,
                                 operation.type.get()};
        const bool is_plain = !operation.extras.wants_request && !operation.extras.notify;
        osc::Extras* extras = is_plain ? nullptr : &operation.extras;
        const Op op = operation.op;
        switch (operation.kind) {
            case osc::Kind::put: return window_->put(origin, target, extras);
            case osc::Kind::get: return window_->get(result, target, extras);
            case osc::Kind::accumulate: return window_->accumulate(origin, target, op, extras);
            case osc::Kind::get_accumulate:
                return window_->get_accumulate(origin, result, target, op, extras);
            case osc::Kind::fetch_and_op:
                return window_->fetch_and_op(origin.address, result.address, target, op);
            case osc::Kind::compare_and_swap:
                return window_->compare_and_swap(
                    origin.address, address_of(operation.compared, operation.compared_on_device),
                    result.address, target);
        }
    }

    /// The operation is complete here: its result must be in, and its buffers are the program's.
    void settle(Operation& operation) {
        const Status status = rank_.wait(operation.extras);
        const std::string what = concat(osc::kind_names[static_cast<std::size_t>(operation.kind)],
                                        " at ", operation.offset, " of rank ", operation.target);
        if (status != Status::ok) report("the request of a ", what, " failed: ", describe(status));
        if (operation.result.on_device)
            operation.result.memory = operation.result.on_device->read();
        operation.origin.on_device = operation.result.on_device = operation.compared_on_device = {};
        compare(operation.expected, operation.result.memory, "the result of a " + what);
        for (Bytes* bytes :
             {&operation.origin.memory, &operation.result.memory, &operation.compared}) {
            std::fill(bytes->begin(), bytes->end(), std::byte{0xDD});
            *bytes = Bytes();
        }
    }

    void settle(Unsettled& unsettled, std::optional<int> target = std::nullopt) {
        std::erase_if(unsettled, [&](Operation* operation) {
            if (target && operation->target != target) return false;
            settle(*operation);
            return true;
        });
    }

    void compare(const Bytes& expected, ByteView actual, const std::string& what) {
        const auto [wanted, found] =
            std::mismatch(expected.begin(), expected.end(), actual.begin());
        if (wanted == expected.end()) return;
        report("byte ", wanted - expected.begin(), " of ", expected.size(), " in ", what, " is ",
               static_cast<int>(*found), ", not ", static_cast<int>(*wanted));
    }

    void report(const auto&... pieces) {
        verdict_.report(concat("rank ", me_, ", phase ", phase_number_, ": ", pieces...));
    }

    Program& program_;
    Rank& rank_;
    const int me_;
    const std::size_t size_;
    Verdict& verdict_;
    Random random_;
    int phase_number_ = 0;
    Bytes heap_;
    std::shared_ptr<DeviceBytes> on_device_;
    SharedMemory* arena_ = nullptr;
    std::byte* memory_ = nullptr;
    Ref<osc::Window> window_;
    std::vector<std::ptrdiff_t> addresses_;
    Ref<osc::Window> unrelated_;
    Unsettled unsettled_;
};

}  // namespace

std::optional<std::string> run(Program& program) {
    Verdict verdict;
    run_job(program.job, [&](Rank& rank) { Player(program, rank, verdict).play(); });
    return verdict.first;
}

}  // namespace farside::test::model
