// The calls on a window's memory, its group, its info and its notification counters.

#include "mpi/calls/calls.hpp"
#include "mpi/errors.hpp"

namespace farside::mpi {

int attach(Window& window, void* base, MPI_Aint size) {
    return guarded(Call::attach, window, [&] {
        check_extent(base, static_cast<std::size_t>(size));
        if (size != 0) require(base, "memory");
        window.engine().attach(base, static_cast<std::size_t>(size));
    });
}

int detach(Window& window, const void* base) {
    return guarded(Call::detach, window, [&] { window.engine().detach(base); });
}

int shared_query(Window& window, int rank, MPI_Aint* size, int* displacement_unit, void* base) {
    return guarded(Call::shared_query, window, [&] {
        require(size, "size");
        require(displacement_unit, "displacement unit");
        require(base, "base pointer");
        *size = 0;  // Open MPI's binding copies it out even after an error
        const osc::Segment segment = window.engine().shared_query(
            rank == MPI_PROC_NULL ? std::nullopt : std::optional(rank));
        *size = static_cast<MPI_Aint>(segment.size);
        *displacement_unit = static_cast<int>(segment.displacement_unit);
        *static_cast<void**>(base) = segment.base;
    });
}

int get_group(Window& window, MPI_Group* group) {
    return guarded(Call::get_group, window, [&] {
        require(group, "group");
        const int nobody = 0;
        PMPI_Group_excl(window.group(), 0, &nobody, group);
    });
}

int get_info(Window& window, MPI_Info* info) {
    return guarded(Call::get_info, window, [&] {
        require(info, "info");
        PMPI_Info_create(info);
        window.hints().for_each(
            [&](const char* key, const char* value) { PMPI_Info_set(*info, key, value); });
    });
}

int set_info(Window& window, MPI_Info info) {
    return guarded(Call::set_info, window, [&] {
        if (!info) refuse(MPI_ERR_INFO, "the info is no handle");
        InfoValue room;
        for (const Hint& hint : Hints::known) {
            if (const char* value = look_up(info, hint.key, room))
                window.take_hint(hint.key, value);
        }
    });
}

int shared_query_c(Window& window, int rank, MPI_Aint* size, MPI_Aint* displacement_unit,
                   void* base) {
    int unit = 0;
    const int code = shared_query(window, rank, size, displacement_unit ? &unit : nullptr, base);
    if (code == MPI_SUCCESS && displacement_unit) *displacement_unit = unit;
    return code;
}

int set_num_notify(Window& window, MPI_Info info, int count) {
    return guarded(Call::set_num_notify, window, [&] {
        if (!info) refuse(MPI_ERR_INFO, "the info is no handle; for none, give MPI_INFO_NULL");
        window.engine().set_notify_count(count);
    });
}

int get_num_notify(Window& window, int rank, int* count) {
    return guarded(Call::get_num_notify, window, [&] {
        require(count, "count");
        *count = rank == MPI_PROC_NULL ? 0 : window.engine().notify_count(rank);
    });
}

int get_notify_value(Window& window, int index, MPI_Count* value) {
    return guarded(Call::get_notify_value, window, [&] {
        require(value, "value");
        *value = static_cast<MPI_Count>(window.engine().notify_value(index));
    });
}

int reset_notify_value(Window& window, int index, MPI_Count* value) {
    return guarded(Call::reset_notify_value, window, [&] {
        require(value, "value");
        *value = static_cast<MPI_Count>(window.engine().reset_notify_value(index));
    });
}

int wait_notify(Window& window, int index, MPI_Count threshold) {
    return guarded(Call::wait_notify, window,
                   [&] { window.engine().wait_notify(index, std::max<MPI_Count>(threshold, 0)); });
}

int timedwait_notify(Window& window, int index, MPI_Count threshold, int milliseconds, int* flag) {
    using Clock = std::chrono::steady_clock;
    return guarded(Call::timedwait_notify, window, [&] {
        require(flag, "flag");
        if (milliseconds < 0) refuse(MPI_ERR_ARG, "the time limit is negative: ", milliseconds);
        const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(milliseconds);
        do {
            *flag = std::cmp_greater_equal(window.engine().notify_value(index), threshold) ? 1 : 0;
        } while (*flag == 0 && Clock::now() < deadline);
    });
}

}  // namespace farside::mpi
