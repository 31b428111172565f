#include "mpi/datatype/formats.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include "mca/datatype/numbers.hpp"
#include "mpi/host.hpp"
#include "opal/bytes.hpp"

namespace farside::mpi {
namespace {

/// Whether the MPI adds `type` as it would `Parts` numbers of that format.
template <class Number, std::size_t Parts>
bool adds_as(MPI_Datatype type) {
    // As integers they carry through every byte, and in any other format they mean something else.
    constexpr bool is_integer = std::is_same_v<Number, Int128>;
    const auto first = static_cast<Number>(is_integer ? -1.0F : 1.5F);
    const auto second = static_cast<Number>(2.25F);
    alignas(cache_line) std::array<Number, Parts> operands{};
    alignas(cache_line) std::array<Number, Parts> sums{};
    operands.fill(first);
    sums.fill(second);
    return PMPI_Reduce_local(operands.data(), sums.data(), 1, type, MPI_SUM) == MPI_SUCCESS &&
           std::ranges::all_of(sums, [](Number sum) {
               return static_cast<float>(sum) == (is_integer ? 1.0F : 3.75F);
           });
}

struct Candidate {
    Element element;
    bool (*fits)(MPI_Datatype type);
};

using enum Element;
constexpr std::array candidates{
    Candidate{float16, adds_as<Float16, 1>},
    Candidate{bfloat16, adds_as<Bfloat16, 1>},
    Candidate{float32, adds_as<float, 1>},
    Candidate{float64, adds_as<double, 1>},
    Candidate{long_double, adds_as<long double, 1>},
    Candidate{float128, adds_as<Float128, 1>},
    Candidate{int128, adds_as<Int128, 1>},
    Candidate{complex_float16, adds_as<Float16, 2>},
    Candidate{complex_float32, adds_as<float, 2>},
    Candidate{complex_float64, adds_as<double, 2>},
    Candidate{complex_long_double, adds_as<long double, 2>},
    Candidate{complex_float128, adds_as<Float128, 2>},
};

/// MPI_Reduce_local would give its error to a handler of the program's.
bool mpi_adds(MPI_Datatype type) {
    static std::mutex mutex;  // a collective on a communicator that threads share
    const std::lock_guard guard(mutex);
    alignas(cache_line) std::array<std::byte, cache_line> zero{};
    alignas(cache_line) std::array<std::byte, cache_line> sum{};
    return PMPI_Allreduce(zero.data(), sum.data(), 1, type, MPI_SUM, host::quiet_communicator()) ==
           MPI_SUCCESS;
}

}  // namespace

Ref<const Datatype> learn_format(MPI_Datatype type, std::size_t size,
                                 std::optional<Element> nominal) {
    const auto has_size = [&](const Candidate& each) { return element_size(each.element) == size; };
    if (std::ranges::none_of(candidates, has_size)) return {};
    if (!mpi_adds(type)) return nominal ? Datatype::predefined(*nominal) : Ref<const Datatype>();
    for (const Candidate& candidate : candidates) {
        if (has_size(candidate) && candidate.fits(type))
            return Datatype::predefined(candidate.element);
    }
    return {};
}

}  // namespace farside::mpi
