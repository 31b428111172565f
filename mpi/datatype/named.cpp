#include <dlfcn.h>

#include <algorithm>
#include <cfloat>
#include <initializer_list>
#include <type_traits>

#include "mpi/datatype/decode.hpp"
#include "mpi/datatype/formats.hpp"

namespace farside::mpi {
namespace {

using Types = std::initializer_list<MPI_Datatype>;
using enum Element;

/// Types of one family. Each is represented by the element of its size.
struct Group {
    Family family;
    std::initializer_list<Element> elements;
    Types types;
    /// How the names of further ones start. Not every MPI has Fortran's sized types, to name here.
    std::string_view stem = "none";
};

/// Whether compilers differ in the format that they give a number of that size.
bool is_ambiguous(Element element) {
    return element == float16 || element == float128 || element == complex_float16 ||
           element == complex_float128;
}

/// Some builds of Open MPI add REAL*16 as if it were x87's long double, which only C can mean by
/// it.
bool is_fortrans_quad(Element element) {
    return LDBL_MANT_DIG == 64 && (element == float128 || element == complex_float128) &&
           dlsym(RTLD_DEFAULT, "ompi_accumulate_f");
}

std::size_t data_size(Element element) {
    return element == int16_int32 ? 6 : element_size(element);
}

}  // namespace

Ref<const Datatype> decode_named(MPI_Datatype type) {
    const auto with_sign = {int8, int16, int32, int64, int128};
    const auto without_sign = {uint8, uint16, uint32, uint64, uint128};
    const std::initializer_list<Group> groups = {
        {Family::integer,
         with_sign,
         {MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INT8_T, MPI_INT16_T,
          MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT}},
        {Family::integer,
         without_sign,
         {MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
          MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T}},
        // The standard allows these fewer operations, or none, but Open MPI takes them for C's
        // integers.
        {Family::integer, {std::is_signed_v<char> ? int8 : uint8}, {MPI_CHAR}},
        {Family::integer, {uint8}, {MPI_BYTE, MPI_CHARACTER}},
        {Family::fortran_integer, with_sign, {MPI_INTEGER}},
        {Family::logical, without_sign, {MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL}, "MPI_LOGICAL4"},
        {Family::integer, with_sign, {}, "MPI_INTEGER"},
        {Family::integer, with_sign, {}, "MPI_LOGICAL"},
        {Family::floating,
         {float32, float64, long_double},
         {MPI_FLOAT, MPI_DOUBLE, MPI_LONG_DOUBLE}},
        {Family::floating,
         {float16, float32, float64, float128},
         {MPI_REAL, MPI_DOUBLE_PRECISION},
         "MPI_REAL"},
        {Family::complex,
         {complex_float32, complex_float64, complex_long_double},
         {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_LONG_DOUBLE_COMPLEX,
          MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX}},
        {Family::complex,
         {complex_float16, complex_float32, complex_float64, complex_float128},
         {MPI_COMPLEX, MPI_DOUBLE_COMPLEX},
         "MPI_COMPLEX"},
        {Family::text, without_sign, {MPI_WCHAR, MPI_PACKED}},
        {Family::pair,
         {int16_int32, int32_int32, int64_int32},
         {MPI_SHORT_INT, MPI_2INT, MPI_LONG_INT, MPI_2INTEGER}},
        {Family::pair,
         {float32_int32, float64_int32, long_double_int32},
         {MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_LONG_DOUBLE_INT}},
        {Family::pair, {float32_float32, float64_float64}, {MPI_2REAL, MPI_2DOUBLE_PRECISION}},
    };

    int signed_size = 0;
    PMPI_Type_size(type, &signed_size);
    const auto size = static_cast<std::size_t>(signed_size);
    std::array<char, MPI_MAX_OBJECT_NAME> name{};
    int length = 0;
    PMPI_Type_get_name(type, name.data(), &length);
    std::optional<Element> nominal;
    for (const Group& group : groups) {
        if (std::ranges::count(group.types, type) == 0 &&
            !std::string_view(name.data()).starts_with(group.stem))
            continue;
        for (const Element element : group.elements) {
            if (data_size(element) != size) continue;
            if (!is_ambiguous(element) || is_fortrans_quad(element))
                return Datatype::predefined(element, group.family);
            nominal = element;
        }
    }
    // The rest are extensions, such as MPIX_C_FLOAT16, and MPI_LB and MPI_UB, which are empty.
    const Ref<const Datatype> learnt = learn_format(type, size, nominal);
    return learnt ? learnt : opaque(size);
}

}  // namespace farside::mpi
