// The layouts of Open MPI's datatypes, against Open MPI itself. One process, and no mpirun.

#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#include "mca/datatype/copy.hpp"
#include "mpi/datatype/cache.hpp"
#include "mpi/host.hpp"
#include "opal/error.hpp"
#include "test/mca/datatype/constructors.hpp"
#include "test/mca/datatype/random.hpp"

namespace farside::test {
namespace {

using mpi::layout_of;

void require(bool holds, const auto&... what) {
    if (holds) return;
    (void)std::fprintf(stderr, "FAILED: %s\n", concat(what...).c_str());
    std::_Exit(1);
}

/// Removed from MPI, and from mpi.h, but old binaries still use them.
extern "C" ompi_predefined_datatype_t ompi_mpi_lb, ompi_mpi_ub;

class Generator {
public:
    explicit Generator(std::uint64_t seed) : random_(seed) {}
    Generator(const Generator&) = delete;
    Generator& operator=(const Generator&) = delete;
    ~Generator() {
        for (MPI_Datatype& type : made_) MPI_Type_free(&type);
    }

    MPI_Datatype type(int depth) {
        if (depth == 0) return leaf();
        MPI_Datatype item = type(depth - 1);
        const int count = small();
        const auto lengths = several<int>(0, 3);
        const auto items = several<int>(-6, 6);
        const auto bytes = several<MPI_Aint>(-90, 90);
        // Open MPI takes a stride of -1 byte for "the extent", so there is none here.
        const MPI_Aint stride = 2 * bytes[0];
        MPI_Datatype made = MPI_DATATYPE_NULL;
        switch (random_.below(12)) {
            case 0: MPI_Type_contiguous(count, item, &made); break;
            case 1: MPI_Type_vector(count, small(), 2 * items[0], item, &made); break;
            case 2: MPI_Type_create_hvector(count, small(), stride, item, &made); break;
            case 3: MPI_Type_indexed(count, lengths.data(), items.data(), item, &made); break;
            case 4:
                MPI_Type_create_hindexed(count, lengths.data(), bytes.data(), item, &made);
                break;
            case 5: MPI_Type_create_indexed_block(count, small(), items.data(), item, &made); break;
            case 6:
                MPI_Type_create_hindexed_block(count, small(), bytes.data(), item, &made);
                break;
            case 7: MPI_Type_create_resized(item, bytes[1], stride, &made); break;
            case 8: MPI_Type_dup(item, &made); break;
            case 9: made = subarray(item); break;
            case 10: made = darray(item); break;
            default:
                const std::array types{item, type(depth - 1), marker_or_leaf(), item};
                MPI_Type_create_struct(count, lengths.data(), bytes.data(), types.data(), &made);
        }
        return made_.emplace_back(made);
    }

private:
    int small() { return random_.one_in(16) ? 0 : random_.between(1, 4); }
    int order() { return random_.pick({MPI_ORDER_C, MPI_ORDER_FORTRAN}); }

    template <class T>
    std::array<T, 4> several(int low, int high) {
        std::array<T, 4> values{};
        for (T& value : values) value = random_.between(low, high);
        return values;
    }

    MPI_Datatype leaf() {
        MPI_Datatype kind = MPI_DATATYPE_NULL;
        MPI_Type_create_f90_real(random_.between(1, 15), MPI_UNDEFINED, &kind);
        // Open MPI 5.0.7 packs a complex number from the wrong place unless it is 8-byte aligned.
        MPI_Datatype complex = OMPI_MAJOR_VERSION < 5 ? MPI_COMPLEX : MPI_FLOAT;
        return random_.pick({MPI_BYTE, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT,
                             MPI_DOUBLE_INT, MPI_LONG_DOUBLE_INT, complex, MPI_2DOUBLE_PRECISION,
                             kind});
    }

    MPI_Datatype marker_or_leaf() {
        return random_.pick({reinterpret_cast<MPI_Datatype>(&ompi_mpi_lb),
                             reinterpret_cast<MPI_Datatype>(&ompi_mpi_ub), leaf()});
    }

    MPI_Datatype subarray(MPI_Datatype item) {
        const auto lengths = several<int>(1, 3);
        const auto starts = several<int>(0, 2);
        auto sizes = several<int>(0, 1);
        for (std::size_t index = 0; index < 4; ++index)
            sizes[index] += starts[index] + lengths[index];
        MPI_Datatype made = MPI_DATATYPE_NULL;
        const int dimensions = random_.between(1, 3);
        MPI_Type_create_subarray(dimensions, sizes.data(), lengths.data(), starts.data(), order(),
                                 item, &made);
        return made;
    }

    MPI_Datatype darray(MPI_Datatype item) {
        int size = 0;
        MPI_Type_size(item, &size);
        if (size == 0) item = leaf();  // Open MPI refuses to distribute nothing
        const int dimensions = random_.between(1, 3);
        const auto sizes = several<int>(1, 7);
        auto grid = several<int>(1, 3);
        auto arguments = several<int>(1, 3);
        std::array<int, 4> kinds{};
        int ranks = 1;
        for (int index = 0; index < dimensions; ++index) {
            kinds[index] =
                random_.pick({MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC});
            if (kinds[index] == MPI_DISTRIBUTE_NONE) grid[index] = 1;
            if (kinds[index] == MPI_DISTRIBUTE_BLOCK)
                arguments[index] += sizes[index] / grid[index];
            if (random_.one_in(2)) arguments[index] = MPI_DISTRIBUTE_DFLT_DARG;
            ranks *= grid[index];
        }
        MPI_Datatype made = MPI_DATATYPE_NULL;
        const int rank = random_.between(0, ranks - 1);
        MPI_Type_create_darray(ranks, rank, dimensions, sizes.data(), kinds.data(),
                               arguments.data(), grid.data(), order(), item, &made);
        return made;
    }

    Random random_;
    std::vector<MPI_Datatype> made_;
};

/// Freeing each type before the next is made also shows that a reused handle finds no old layout.
void packs_as_open_mpi_does(std::uint64_t seed, const Bytes& memory) {
    Generator generator(seed);
    MPI_Datatype type = generator.type(1 + static_cast<int>(seed % 3));
    MPI_Type_commit(&type);
    const Datatype& layout = layout_of(type);
    require(&layout_of(type) == &layout, "seed ", seed, ": the layout was not kept");
    int size = 0;
    MPI_Aint lb = 0;
    MPI_Aint extent = 0;
    MPI_Type_size(type, &size);
    if (size != 0) MPI_Type_get_extent(type, &lb, &extent);
    require(layout.size() == static_cast<std::size_t>(size) && layout.extent() == extent, "seed ",
            seed, ": wrong size or extent");

    const auto reach = std::max(-layout.true_lb(), layout.true_ub()) + std::abs(extent);
    require(static_cast<std::size_t>(reach) < memory.size() / 2, "seed ", seed, ": too wide");
    const std::byte* base = &memory[memory.size() / 2];
    Bytes expected(2 * layout.size() + 1);
    Bytes actual = expected;
    int position = 0;
    for (const MPI_Aint item : {MPI_Aint{0}, extent}) {
        MPI_Pack(base + item, 1, type, expected.data(), 2 * size, &position, MPI_COMM_SELF);
    }
    Cursor cursor(layout, 2);
    pack(actual.data(), base, cursor, 2 * layout.size());
    require(actual == expected, "seed ", seed, ": packs other bytes than MPI_Pack");
}

void expect_type(MPI_Datatype type, Element element, Op allowed, Op refused) {
    std::array<char, MPI_MAX_OBJECT_NAME> name{};
    int length = 0;
    MPI_Type_get_name(type, name.data(), &length);
    MPI_Aint lb = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(type, &lb, &extent);
    const Datatype& layout = layout_of(type);
    require(layout.predefined() && layout.element() == element && layout.extent() == extent &&
                layout.allows(allowed) && !layout.allows(refused),
            name.data(), " is misunderstood");
}

void knows_the_predefined_types() {
    using enum Element;
    expect_type(MPI_CHAR, std::is_signed_v<char> ? int8 : uint8, Op::sum, Op::minloc);
    expect_type(MPI_BYTE, uint8, Op::sum, Op::minloc);
    expect_type(MPI_UNSIGNED_SHORT, uint16, Op::lxor, Op::maxloc);
    expect_type(MPI_COUNT, int64, Op::max, Op::maxloc);
    expect_type(MPI_INTEGER, int32, Op::band, Op::land);
    expect_type(MPI_LOGICAL, uint32, Op::lor, Op::bor);
    expect_type(MPI_C_BOOL, uint8, Op::land, Op::sum);
    expect_type(MPI_WCHAR, uint32, Op::replace, Op::sum);
    expect_type(MPI_LONG_DOUBLE, long_double, Op::min, Op::band);
    expect_type(MPI_DOUBLE_COMPLEX, complex_float64, Op::prod, Op::max);
    expect_type(MPI_CXX_LONG_DOUBLE_COMPLEX, complex_long_double, Op::sum, Op::min);
    expect_type(MPI_SHORT_INT, int16_int32, Op::minloc, Op::min);
    expect_type(MPI_LONG_INT, int64_int32, Op::minloc, Op::sum);
    expect_type(MPI_2INTEGER, int32_int32, Op::maxloc, Op::sum);
    expect_type(MPI_LONG_DOUBLE_INT, long_double_int32, Op::maxloc, Op::sum);
    expect_type(MPI_2DOUBLE_PRECISION, float64_float64, Op::maxloc, Op::sum);
#ifdef MPI_REAL16
    const std::array<long double, 1> operand{1.5L};
    std::array<long double, 1> sum{2.25L};
    MPI_Reduce_local(operand.data(), sum.data(), 1, MPI_REAL16, MPI_SUM);
    const bool is_long_double = sum[0] == 3.75L;
    expect_type(MPI_REAL16, is_long_double ? long_double : float128, Op::sum, Op::band);
    expect_type(MPI_COMPLEX32, is_long_double ? complex_long_double : complex_float128, Op::prod,
                Op::min);
#endif
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_f90_integer(12, &type);
    expect_type(type, int64, Op::land, Op::minloc);
    MPI_Type_create_f90_real(10, 100, &type);
    expect_type(type, float64, Op::sum, Op::band);
    MPI_Type_create_f90_complex(5, 10, &type);
    expect_type(type, complex_float32, Op::prod, Op::min);
    MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 2, &type);
    expect_type(type, int16, Op::sum, Op::minloc);
}

/// Decodes, walks and frees very deep types on a small stack.
void decodes_any_depth() {
    constexpr int depth = 100'000;
    std::vector<MPI_Datatype> types{MPI_INT};
    for (int level = 1; level < depth; ++level) {
        MPI_Datatype inner = types.back();
        level % 2 == 0 ? MPI_Type_contiguous(1, inner, &types.emplace_back())
                       : MPI_Type_create_resized(inner, 0, level, &types.emplace_back());
    }
    MPI_Type_commit(&types.back());

    const auto work = [](void* type) -> void* {
        // MPI itself needs quadratic memory for a type that grows a piece at a time.
        Ref<const Datatype> irregular(layout_of(MPI_INT));
        for (std::ptrdiff_t level = 1; level < depth; ++level) {
            const std::array<test::Field, 2> members{
                {{0, 1, irregular.get()}, {4 * level * level, 1, &layout_of(MPI_INT)}}};
            irregular = test::structure(members);
        }
        Cursor cursor(*irregular, 1);
        for (std::size_t left = irregular->size(); left != 0;) left -= cursor.next(left).bytes();
        const bool right = irregular->depth() > 10'000 &&
                           layout_of(static_cast<MPI_Datatype>(type)).extent() == depth - 1;
        return right ? type : nullptr;
    };
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, std::size_t{1} << 20U);
    pthread_t thread{};
    void* result = nullptr;
    require(pthread_create(&thread, &small_stack, work, types.back()) == 0, "no thread");
    pthread_join(thread, &result);
    require(result != nullptr, "a deep type is misunderstood");
    for (; types.size() > 1; types.pop_back()) MPI_Type_free(&types.back());
}

bool is_refused(MPI_Datatype type) {
    try {
        layout_of(type);
    } catch (const Error& error) {
        return error.status() == Status::bad_type;
    }
    return false;
}

void refuses_null_and_uncommitted_types() {
    require(is_refused(nullptr) && is_refused(MPI_DATATYPE_NULL), "a null type was taken");
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    require(is_refused(type), "an uncommitted type was taken");
    MPI_Type_commit(&type);
    require(layout_of(type).size() == 8, "a type stayed refused");
    MPI_Type_free(&type);
}

MPI_Datatype bytes_type(int size) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(size, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

void keeps_more_types_than_slots() {
    std::vector<MPI_Datatype> types;
    for (std::size_t size = 0; size < mpi::detail::slot_count + 100; ++size) {
        layout_of(types.emplace_back(bytes_type(static_cast<int>(size))));
    }
    for (std::size_t size = 0; size < types.size(); ++size) {
        require(layout_of(types[size]).size() == size, "type ", size, " has another's layout");
        MPI_Type_free(&types[size]);
    }
}

void threads_share_and_replace_types() {
    std::vector<MPI_Datatype> shared(2000);
    for (MPI_Datatype& type : shared) type = bytes_type(5);
    const auto churn = [&](int size) {
        for (MPI_Datatype common : shared) {
            MPI_Datatype own = bytes_type(size);
            require(layout_of(own).size() == static_cast<std::size_t>(size), "a stale layout");
            require(layout_of(common).size() == 5, "a shared type has a wrong layout");
            MPI_Type_free(&own);
        }
    };
    {
        const std::array threads{std::jthread(churn, 1), std::jthread(churn, 2)};
        churn(3);
    }
    for (MPI_Datatype& type : shared) MPI_Type_free(&type);
}

}  // namespace
}  // namespace farside::test

MPI_Comm farside::mpi::host::quiet_communicator() {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    return MPI_COMM_SELF;
}

int main(int argc, char** argv) try {
    using namespace farside::test;
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);  // no daemon, and no network
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    farside::mpi::start_datatypes();

    knows_the_predefined_types();
    refuses_null_and_uncommitted_types();
    const farside::Bytes memory = Random(0).bytes(std::size_t{128} << 20U);
    const std::uint64_t seeds = argc > 1 ? std::stoull(argv[1]) : 20'000;
    for (std::uint64_t seed = 0; seed < seeds; ++seed) packs_as_open_mpi_does(seed, memory);
    decodes_any_depth();
    keeps_more_types_than_slots();
    threads_share_and_replace_types();

    MPI_Datatype outlives = bytes_type(9);
    layout_of(outlives);
    farside::mpi::stop_datatypes();
    require(farside::live_objects().empty(), "still alive: ", farside::live_objects());
    MPI_Type_free(&outlives);
    return MPI_Finalize();
} catch (const std::exception& error) {
    (void)std::fprintf(stderr, "FAILED: %s\n", error.what());
    return 1;
}
