#include <algorithm>
#include <bit>

#include "test/mca/datatype/elements.hpp"
#include "test/mca/datatype/type_map.hpp"
#include "test/osc_rdma/program.hpp"

namespace farside::test::model {
namespace {

using osc::Kind;

/// The kinds of access that need no synchronisation among themselves, but for `put`.
enum class Touch : std::uint8_t { none, put, get, atomic };

/// A part of one rank's memory that no other plot of the phase overlaps. What has been done to it
/// decides what may follow, so that every order which MPI allows gives one outcome.
struct Plot {
    int target;
    Element element;
    TypeMap map;
    std::int64_t base;

    std::uint64_t origins = 0;    ///< a bit for each that others can't assume has finished
    std::optional<Op> commuting;  ///< all that those did, if in any order; `no_op` for gets
    Touch unflushed = Touch::none;
    std::optional<std::size_t> twin{};  ///< a plot of the same shape
    bool is_buffer = false;   ///< of its owner's operation, so that nothing else may touch it
    bool was_buffer = false;  ///< in the epoch before
};

bool is_integer(Element element) { return element <= Element::uint64; }

class Generator {
public:
    Generator(std::uint64_t seed, bool has_network) : random_(seed) {
        program_.seed = seed;
        choose_job(has_network);
        choose_window();
        std::vector<std::vector<Plot>> plots(random_.between(1, 4));
        for (auto& of_phase : plots) of_phase = lay_out_plots();
        for (auto& of_phase : plots) add_phase(of_phase);
    }

    Program take() { return std::move(program_); }

private:
    void choose_job(bool has_network) {
        ranks_ = random_.pick({1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 5, 5, 8});
        const int nodes = has_network ? random_.between(1, ranks_) : 1;
        JobConfig& job = program_.job;
        for (int rank = 0; rank < ranks_; ++rank) job.nodes.push_back(random_.between(1, nodes));
        one_node_ = std::count(job.nodes.begin(), job.nodes.end(), job.nodes[0]) == ranks_;
        program_.shared_memory = !has_network || (!one_node_ && !random_.one_in(3));
        job.thread_multiple = random_.one_in(3);
        job.parameters["osc_farside_progress_thread"] = random_.pick({"true", "false"});
        if (random_.one_in(3)) job.parameters["osc_farside_max_in_flight"] = "4k";
        if (random_.one_in(8)) job.parameters["osc_farside_rdma"] = "false";
    }

    void choose_window() {
        using enum osc::Flavor;
        osc::WindowConfig& window = program_.window;
        window.flavor =
            one_node_ && random_.one_in(5) ? shared : random_.pick({create, allocate, dynamic});
        window.noncontiguous = random_.one_in(2);
        window.single_intrinsic = random_.one_in(5);
        program_.notifies = random_.one_in(2);
        for (int rank = 0; rank < ranks_; ++rank) {
            const auto unit = window.flavor == dynamic ? 1U : random_.pick({1U, 1U, 4U, 8U});
            program_.memories.push_back({0, unit, random_.one_in(3)});
        }
        if (random_.one_in(4)) memoryless_ = random_.between(0, ranks_);
    }

    std::size_t choose_elements(Element element) {
        if (random_.one_in(16)) return random_.between(4000, 150'000) / element_size(element);
        // Every threshold is near a power of two, give or take a header.
        if (random_.one_in(4)) {
            const int bytes = (32 << random_.between(0, 12)) + random_.pick({0, 0, -24, -64, 64});
            return std::max(
                bytes / static_cast<int>(element_size(element)) + random_.between(-1, 1), 1);
        }
        return random_.between(random_.one_in(8) ? 0 : 1, random_.pick({1, 4, 30, 400}));
    }

    std::vector<Plot> lay_out_plots() {
        std::vector<Plot> plots;
        std::vector<std::int64_t> ends(ranks_);
        for (int left = random_.between(1, 4 * ranks_); left > 0; --left) {
            const int target = random_.between(0, ranks_ - 1);
            if (target == memoryless_) continue;
            const bool word = random_.one_in(program_.window.single_intrinsic ? 2 : 6);
            const auto element =
                word ? Element::int64 : static_cast<Element>(random_.below(element_count));
            TypeMap map = any_map(element, choose_elements(element));

            plots.push_back(place(target, element, map, ends));
            if (const int other = random_.between(0, ranks_ - 1);
                other != memoryless_ && random_.one_in(2)) {
                plots.back().twin = plots.size();
                plots.push_back(place(other, element, map, ends));
                plots.back().twin = plots.size() - 2;
            }
        }
        return plots;
    }

    Plot place(int target, Element element, const TypeMap& map, std::vector<std::int64_t>& ends) {
        Memory& memory = program_.memories[target];
        const std::size_t alignment = random_.one_in(4) ? memory.displacement_unit : 8;
        const auto base = static_cast<std::int64_t>(
            round_up(std::max<std::int64_t>(ends[target] - map.low, 0), alignment));
        ends[target] = base + map.high;
        memory.size = std::max<std::size_t>(memory.size, ends[target]);
        return {target, element, map, base, 0, {}, Touch::none};
    }

    TypeMap any_map(Element element, std::size_t elements) {
        if (random_.one_in(2)) return plain_map(element, elements);
        return random_map(random_, element, elements, random_.between(1, elements > 1000 ? 2 : 5));
    }

    void add_phase(std::vector<Plot>& plots) {
        Phase& phase = program_.phases.emplace_back();
        phase.sync = random_.pick({Sync::fence, Sync::post_start});
        if (random_.one_in(2)) phase.sync = Sync::passive;
        // Two ranks have a fence of their own.
        if (ranks_ == 2 && random_.one_in(2)) phase.sync = Sync::fence;
        phase.asserts = random_.one_in(3);
        phase.nests = random_.one_in(3);
        phase.notifications.resize(ranks_);
        for (const Memory& memory : program_.memories) {
            phase.before.push_back(random_.bytes(memory.size));
        }
        for (const Plot& plot : plots) {
            for (const std::int64_t offset : plot.map.offsets) {
                write_random(random_, plot.element, &phase.before[plot.target][plot.base + offset]);
            }
        }
        phase.after = phase.before;
        const int most_epochs = ranks_ == 2 && phase.sync == Sync::fence ? 20 : 5;
        for (int left = random_.between(1, most_epochs); left > 0; --left) add_epoch(phase, plots);
    }

    void add_epoch(Phase& phase, std::vector<Plot>& plots) {
        std::vector<Access>& accesses = phase.epochs.emplace_back(ranks_);
        for (Plot& plot : plots) {
            // Straight after the synchronisation, where a result that is late would be missed.
            if (std::exchange(plot.was_buffer, false))
                attempt(phase, plot, (plot.target + 1) % ranks_, Kind::get);
        }
        for (Plot& plot : plots) {
            if (plot.twin && random_.one_in(2)) relay(phase, plot, plots[*plot.twin]);
        }
        for (std::size_t left = random_.below(random_.pick({1, 6}) * plots.size() + 1); left > 0;
             --left) {
            Plot& plot = plots[random_.below(plots.size())];
            const int origin = random_.between(0, ranks_ - 1);
            const bool keeps_origin = std::has_single_bit(plot.origins) && !random_.one_in(3);
            attempt(phase, plot, keeps_origin ? std::countr_zero(plot.origins) : origin);
        }
        for (Access& access : accesses) {
            for (int target = 0; target < ranks_; ++target) {
                const bool used =
                    std::any_of(access.operations.begin(), access.operations.end(),
                                [&](const auto& one) { return one.target == target; });
                if (used || random_.one_in(4)) access.targets.push_back(target);
            }
            random_.shuffle(access.targets);
            access.locking =
                random_.pick({Locking::all, Locking::shared_together, Locking::one_by_one});
            if (!phase.asserts && phase.nests) access.locking = Locking::nested;
            access.threads = program_.job.thread_multiple ? random_.between(2, 3) : 1;
            access.exclusive = phase.asserts ? 0 : random_.word();
        }
        for (Plot& plot : plots) {
            plot.unflushed = Touch::none;
            if (phase.sync == Sync::passive) continue;
            plot.origins = 0;
            plot.was_buffer = std::exchange(plot.is_buffer, false);
        }
    }

    /// Adds a put or get of all of `plot` whose buffer is `buffer`, in the origin's own window.
    void relay(Phase& phase, Plot& plot, Plot& buffer) {
        if (plot.origins != 0 || buffer.origins != 0 || plot.is_buffer || buffer.is_buffer ||
            plot.base % program_.memories[plot.target].displacement_unit != 0)
            return;
        const bool gets = !random_.one_in(4);
        Operation operation;
        operation.kind = gets ? Kind::get : Kind::put;
        operation.target = plot.target;
        operation.offset = plot.base;
        operation.count = plot.map.count;
        operation.type = plot.map.type;
        (gets ? operation.result : operation.origin) = {
            {}, buffer.base, buffer.map.count, buffer.map.type, true};
        admit(phase, plot, buffer.target, gets ? Touch::get : Touch::put, operation);
        plot.commuting.reset();
        buffer.is_buffer = true;

        const Plot& from = gets ? plot : buffer;
        const Plot& to = gets ? buffer : plot;
        for (const std::int64_t offset : plot.map.offsets) {
            copy_element(plot.element, &phase.after[to.target][to.base + offset],
                         &phase.after[from.target][from.base + offset]);
        }
        phase.epochs.back()[buffer.target].operations.push_back(std::move(operation));
    }

    /// Adds a random operation, unless it would race with an earlier one.
    void attempt(Phase& phase, Plot& plot, int origin, std::optional<Kind> wanted = {}) {
        using enum Kind;
        if (plot.is_buffer) return;
        Operation operation;
        operation.target = plot.target;
        operation.kind = random_.pick({put, put, get, get, accumulate, accumulate, accumulate,
                                       get_accumulate, fetch_and_op, compare_and_swap});
        operation.op = random_.pick(operations_on(plot.element));
        if (plot.origins != 0 && plot.commuting && !random_.one_in(3)) {
            operation.op = *plot.commuting;
            operation.kind = operation.op == Op::no_op ? get : accumulate;
        }
        const Kind kind = operation.kind = wanted.value_or(operation.kind);
        if (kind == accumulate && operation.op == Op::no_op) return;
        if (kind == compare_and_swap && !is_integer(plot.element)) return;
        if (kind == put || kind == compare_and_swap) operation.op = Op::replace;
        if (kind == get) operation.op = Op::no_op;

        const Touch touch = kind == put ? Touch::put : kind == get ? Touch::get : Touch::atomic;
        const bool one_word = kind == fetch_and_op || kind == compare_and_swap;
        const bool promised = touch == Touch::atomic && program_.window.single_intrinsic;
        const bool single = one_word || promised || random_.one_in(6);
        if (single && plot.map.offsets.empty()) return;
        operation.offset = plot.base + (single ? random_.pick(plot.map.offsets) : 0);
        if (operation.offset % program_.memories[plot.target].displacement_unit != 0) return;
        if (!admit(phase, plot, origin, touch, operation)) return;

        if (!one_word) choose_extras(phase, operation);
        if (phase.sync == Sync::passive && random_.one_in(4)) {
            operation.then = static_cast<Then>(random_.between(1, 5));
        }
        const TypeMap target = single ? plain_map(plot.element, 1) : plot.map;
        perform(operation, plot.element, target, one_word || promised, phase.after[plot.target]);
        phase.epochs.back()[origin].operations.push_back(std::move(operation));
    }

    bool admit(const Phase& phase, Plot& plot, int origin, Touch touch, Operation& operation) {
        const bool commutes = touch == Touch::get ||
                              (operation.kind == Kind::accumulate && operation.op != Op::replace &&
                               (is_integer(plot.element) || operation.op >= Op::minloc));
        const bool alike = commutes && (plot.origins == 0 || plot.commuting == operation.op);
        const std::uint64_t bit = std::uint64_t{1} << origin;
        if ((plot.origins & ~bit) != 0 && !alike) return false;
        if (plot.unflushed != Touch::none && (plot.unflushed != touch || touch == Touch::put)) {
            if (phase.sync != Sync::passive) return false;
            operation.first = random_.pick({Then::flush, Then::flush_local, Then::flush_local_all});
        }
        plot.origins |= bit;
        plot.commuting = alike ? std::optional(operation.op) : std::nullopt;
        plot.unflushed = touch;
        return true;
    }

    void choose_extras(Phase& phase, Operation& operation) {
        operation.extras.wants_request = phase.sync == Sync::passive && random_.one_in(3);
        if (program_.notifies && random_.one_in(3)) {
            operation.extras.notify = random_.between(0, counters - 1);
            ++phase.notifications[operation.target][*operation.extras.notify];
        }
    }

    /// Makes a buffer, and returns where in its memory the elements are.
    std::vector<std::int64_t> make_local(Local& local, Element element, std::size_t elements,
                                         bool plain) {
        TypeMap map = plain ? plain_map(element, elements) : any_map(element, elements);
        local = {random_.bytes(map.high - map.low), -map.low, map.count, map.type};
        for (std::int64_t& offset : map.offsets) offset -= map.low;
        return std::move(map.offsets);
    }

    /// The model: does the operation, an element at a time.
    void perform(Operation& operation, Element element, const TypeMap& target, bool plain,
                 Bytes& memory) {
        operation.type = target.type;
        operation.count = target.count;
        const std::size_t elements = target.offsets.size();
        const auto held = [&](std::size_t index) {
            return &memory[operation.offset + target.offsets[index]];
        };

        if (operation.kind != Kind::put && operation.kind != Kind::accumulate) {
            const auto places = make_local(operation.result, element, elements, plain);
            operation.expected = operation.result.memory;
            for (std::size_t index = 0; index < elements; ++index) {
                copy_element(element, &operation.expected[places[index]], held(index));
            }
        }
        if (operation.op == Op::no_op) return;

        bool writes = true;
        if (operation.kind == Kind::compare_and_swap) {
            operation.compared = operation.expected;
            writes = !random_.one_in(3);
            if (!writes) operation.compared[random_.below(element_size(element))] ^= std::byte{16};
        }
        for (std::size_t index = 0;
             const std::int64_t place : make_local(operation.origin, element, elements, plain)) {
            write_random(random_, element, &operation.origin.memory[place]);
            if (writes)
                combine(operation.op, element, held(index++), &operation.origin.memory[place]);
        }
    }

    Random random_;
    Program program_;
    int ranks_ = 0;
    int memoryless_ = -1;
    bool one_node_ = true;
};

}  // namespace

Program generate(std::uint64_t seed, bool has_network) {
    return Generator(seed, has_network).take();
}

}  // namespace farside::test::model
