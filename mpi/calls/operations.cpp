// Put, get and the atomic operations, in their plain, request and notified forms.

#include <algorithm>

#include "mpi/calls/direct.hpp"
#include "mpi/errors.hpp"

namespace farside::mpi {
namespace {

[[gnu::noinline]] Op uncommon_op(MPI_Op op) {
    static const std::array<std::pair<MPI_Op, Op>, 11> predefined{{
        {MPI_MAX, Op::max},
        {MPI_MIN, Op::min},
        {MPI_BOR, Op::bor},
        {MPI_BAND, Op::band},
        {MPI_BXOR, Op::bxor},
        {MPI_PROD, Op::prod},
        {MPI_LOR, Op::lor},
        {MPI_LAND, Op::land},
        {MPI_LXOR, Op::lxor},
        {MPI_MAXLOC, Op::maxloc},
        {MPI_MINLOC, Op::minloc},
    }};
    for (const auto& [handle, ours] : predefined) {
        if (handle == op) return ours;
    }
    refuse(MPI_ERR_OP, "the operation is ", !op || op == MPI_OP_NULL ? "null" : "user-defined",
           ", and one-sided calls take only predefined ones");
}

[[gnu::always_inline]] inline Op op_of(MPI_Op op) {
    const std::optional<Op> common = common_op(op);
    return common ? *common : uncommon_op(op);
}

[[gnu::always_inline]] inline std::size_t checked_count(MPI_Count count, const char* role) {
    if (count < 0) [[unlikely]]
        refuse(MPI_ERR_COUNT, "the ", role, "'s count is negative: ", count);
    return static_cast<std::size_t>(count);
}

struct Local {
    const void* address;
    MPI_Count count;
    MPI_Datatype type;
};

/// An operation whose target has been checked. It does nothing if that is MPI_PROC_NULL.
class Access {
public:
    [[gnu::always_inline]] Access(FARSIDE_TARGET, Window& window, osc::Extras* extras)
        : target_{rank, displacement, checked_count(count, "target"), &layout_of(type)},
          type_(type),
          window_(window),
          extras_(extras) {
        if (displacement < 0 && window.flavor() != osc::Flavor::dynamic && exists()) [[unlikely]] {
            refuse(MPI_ERR_DISP, "the displacement is negative: ", displacement);
        }
    }

    [[gnu::always_inline]] void put(Local origin) {
        const osc::Buffer from = buffer(origin, "origin");
        if (exists()) window_.engine().put(from, target_, extras_);
    }
    [[gnu::always_inline]] void get(Local result) {
        const osc::Buffer to = buffer(result, "origin");
        if (!exists()) return;
        window_.engine().get(to, target_, extras_);
        if (window_.eager_gets().covers(result.address, result.type)) [[unlikely]]
            window_.engine().await_results(target_.rank);
    }
    [[gnu::always_inline]] void accumulate(Local origin, MPI_Op op) {
        const osc::Buffer from = buffer(origin, "origin");
        const Op ours = op_of(op);
        if (ours == Op::no_op) refuse(MPI_ERR_OP, "MPI_NO_OP is only for calls that fetch");
        if (exists()) window_.engine().accumulate(from, target_, ours, extras_);
    }
    [[gnu::always_inline]] void get_accumulate(Local origin, Local result, MPI_Op op) {
        if (op == MPI_NO_OP) origin = {nullptr, 0, type_};  // its arguments may be anything
        const osc::Buffer from = buffer(origin, "origin");
        const osc::Buffer to = buffer(result, "result");
        fetch([&, ours = op_of(op)](osc::Window& engine, const osc::Target& target) {
            engine.get_accumulate(from, to, target, ours, extras_);
        });
    }
    [[gnu::always_inline]] void fetch(auto issue) {
        if (!exists()) return;
        issue(window_.engine(), target_);
        if (window_.eager_gets().all()) [[unlikely]]
            window_.engine().await_results(target_.rank);
    }

private:
    [[nodiscard]] bool exists() const noexcept { return target_.rank != MPI_PROC_NULL; }
    /// The two sides usually have the same type, and then one look-up serves both.
    [[nodiscard, gnu::always_inline]] osc::Buffer buffer(const Local& local,
                                                         const char* role) const {
        return {const_cast<void*>(local.address), checked_count(local.count, role),
                local.type == type_ ? target_.type : &layout_of(local.type)};
    }

    osc::Target target_;
    MPI_Datatype type_;
    Window& window_;
    osc::Extras* extras_;
};

/// What a call has beyond the plain operation.
struct Form {
    std::optional<MPI_Request*> request{};
    std::optional<int> notify{};
};

/// Runs `issue(access)` as guarded() does, and gives the program its request if it wants one.
[[gnu::always_inline]] inline int perform(osc::Kind kind, FARSIDE_TARGET, Window& window, Form form,
                                          auto issue) {
    osc::Extras extras{form.request.has_value(), form.notify, nullptr};
    MPI_Request* const request = form.request.value_or(nullptr);
    try {
        if (form.request) require(request, "request");
        Access access(rank, displacement, count, type, window,
                      form.request || form.notify ? &extras : nullptr);
        issue(access);
        if (request) *request = host::hand_over(extras.request);
        return MPI_SUCCESS;
    } catch (const std::exception& error) {
        if (form.request && extras.request) host::discard(*extras.request);
        if (request) *request = MPI_REQUEST_NULL;
        return report_error(call_of(kind, &extras), window, error);
    }
}

[[gnu::always_inline]] inline int put_as(Form form, Local origin, FARSIDE_TARGET, Window& window) {
    return perform(osc::Kind::put, rank, displacement, count, type, window, form,
                   [&](Access& access) { access.put(origin); });
}

[[gnu::always_inline]] inline int get_as(Form form, Local result, FARSIDE_TARGET, Window& window) {
    return perform(osc::Kind::get, rank, displacement, count, type, window, form,
                   [&](Access& access) { access.get(result); });
}

[[gnu::always_inline]] inline int accumulate_as(Form form, Local origin, FARSIDE_TARGET, MPI_Op op,
                                                Window& window) {
    return perform(osc::Kind::accumulate, rank, displacement, count, type, window, form,
                   [&](Access& access) { access.accumulate(origin, op); });
}

[[gnu::always_inline]] inline int get_accumulate_as(Form form, Local origin, Local result,
                                                    FARSIDE_TARGET, MPI_Op op, Window& window) {
    return perform(osc::Kind::get_accumulate, rank, displacement, count, type, window, form,
                   [&](Access& access) { access.get_accumulate(origin, result, op); });
}

}  // namespace

#define ORIGIN \
    { origin, origin_count, origin_type }
#define RESULT \
    { result, result_count, result_type }
#define TARGET rank, displacement, count, type

[[gnu::flatten]] int put(FARSIDE_ORIGIN, FARSIDE_TARGET, Window& window) {
    return put_as({}, ORIGIN, TARGET, window);
}

[[gnu::flatten]] int get(FARSIDE_RESULT, FARSIDE_TARGET, Window& window) {
    return get_as({}, RESULT, TARGET, window);
}

[[gnu::flatten]] int accumulate(FARSIDE_ORIGIN, FARSIDE_TARGET, MPI_Op op, Window& window) {
    return accumulate_as({}, ORIGIN, TARGET, op, window);
}

int get_accumulate(FARSIDE_ORIGIN, FARSIDE_RESULT, FARSIDE_TARGET, MPI_Op op, Window& window) {
    return get_accumulate_as({}, ORIGIN, RESULT, TARGET, op, window);
}

int fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank,
                 MPI_Aint displacement, MPI_Op op, Window& window) {
    return perform(
        osc::Kind::fetch_and_op, rank, displacement, 1, type, window, {}, [&](Access& access) {
            access.fetch([&, ours = op_of(op)](osc::Window& engine, const osc::Target& target) {
                engine.fetch_and_op(origin, result, target, ours);
            });
        });
}

int compare_and_swap(const void* origin, const void* expected, void* result, MPI_Datatype type,
                     int rank, MPI_Aint displacement, Window& window) {
    return perform(osc::Kind::compare_and_swap, rank, displacement, 1, type, window, {},
                   [&](Access& access) {
                       access.fetch([&](osc::Window& engine, const osc::Target& target) {
                           engine.compare_and_swap(origin, expected, result, target);
                       });
                   });
}

int rput(FARSIDE_ORIGIN, FARSIDE_TARGET, Window& window, MPI_Request* request) {
    return put_as({request}, ORIGIN, TARGET, window);
}

int rget(FARSIDE_RESULT, FARSIDE_TARGET, Window& window, MPI_Request* request) {
    return get_as({request}, RESULT, TARGET, window);
}

int raccumulate(FARSIDE_ORIGIN, FARSIDE_TARGET, MPI_Op op, Window& window, MPI_Request* request) {
    return accumulate_as({request}, ORIGIN, TARGET, op, window);
}

int rget_accumulate(FARSIDE_ORIGIN, FARSIDE_RESULT, FARSIDE_TARGET, MPI_Op op, Window& window,
                    MPI_Request* request) {
    return get_accumulate_as({request}, ORIGIN, RESULT, TARGET, op, window);
}

int put_notify(FARSIDE_ORIGIN, FARSIDE_TARGET, int index, Window& window) {
    return put_as({{}, index}, ORIGIN, TARGET, window);
}

int get_notify(FARSIDE_RESULT, FARSIDE_TARGET, int index, Window& window) {
    return get_as({{}, index}, RESULT, TARGET, window);
}

int accumulate_notify(FARSIDE_ORIGIN, FARSIDE_TARGET, MPI_Op op, int index, Window& window) {
    return accumulate_as({{}, index}, ORIGIN, TARGET, op, window);
}

int get_accumulate_notify(FARSIDE_ORIGIN, FARSIDE_RESULT, FARSIDE_TARGET, MPI_Op op, int index,
                          Window& window) {
    return get_accumulate_as({{}, index}, ORIGIN, RESULT, TARGET, op, window);
}

int rput_notify(FARSIDE_ORIGIN, FARSIDE_TARGET, int index, Window& window, MPI_Request* request) {
    return put_as({request, index}, ORIGIN, TARGET, window);
}

int rget_notify(FARSIDE_RESULT, FARSIDE_TARGET, int index, Window& window, MPI_Request* request) {
    return get_as({request, index}, RESULT, TARGET, window);
}

int raccumulate_notify(FARSIDE_ORIGIN, FARSIDE_TARGET, MPI_Op op, int index, Window& window,
                       MPI_Request* request) {
    return accumulate_as({request, index}, ORIGIN, TARGET, op, window);
}

int rget_accumulate_notify(FARSIDE_ORIGIN, FARSIDE_RESULT, FARSIDE_TARGET, MPI_Op op, int index,
                           Window& window, MPI_Request* request) {
    return get_accumulate_as({request, index}, ORIGIN, RESULT, TARGET, op, window);
}

#undef ORIGIN
#undef RESULT
#undef TARGET

}  // namespace farside::mpi
