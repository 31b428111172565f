#pragma once

// A random, correct one-sided program, with the one outcome that MPI allows it. The outcome comes
// from a sequential model, on naive type maps, that shares no code with the engine.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "mca/osc.hpp"
#include "opal/bytes.hpp"
#include "test/device/device_bytes.hpp"
#include "test/osc_rdma/job.hpp"

namespace farside::test::model {

inline constexpr int counters = 3;

/// A buffer of the origin's, whose address is `base` bytes into `memory`.
struct Local {
    Bytes memory;
    std::int64_t base = 0;
    std::size_t count = 0;
    Ref<const Datatype> type;
    bool in_window = false;  ///< `base` counts from the start of the origin's own window instead
    std::shared_ptr<DeviceBytes> on_device{};  ///< stands for `memory` while the operation has it
};

/// What a passive epoch does straight before or after an operation.
enum class Then : std::uint8_t { go_on, wait, flush, flush_all, flush_local, flush_local_all };

struct Operation {
    osc::Kind kind = osc::Kind::put;
    Op op = Op::replace;
    int target = 0;
    std::int64_t offset = 0;  ///< in bytes, from the start of the target's memory
    std::size_t count = 0;
    Ref<const Datatype> type;
    Local origin;
    Local result;
    Bytes compared;
    std::shared_ptr<DeviceBytes> compared_on_device;
    Bytes expected;  ///< all of the result's memory, afterwards
    osc::Extras extras;
    Then first = Then::go_on;  ///< orders it behind the origin's earlier ones on the same bytes
    Then then = Then::go_on;
};

enum class Sync : std::uint8_t { fence, post_start, passive };

/// How one origin opens a passive epoch.
enum class Locking : std::uint8_t {
    all,
    shared_together,
    one_by_one,
    nested,  ///< exclusive locks in the order of the ranks, all held at once
};

struct Access {
    std::vector<Operation> operations;
    std::vector<int> targets;  ///< those of the operations, and perhaps more
    Locking locking = Locking::all;
    std::uint64_t exclusive = 0;  ///< a bit for each target, for `one_by_one`
    int threads = 1;  ///< which share out the targets, or else lock another window meanwhile
};

/// Epochs of one kind, with nothing between them but their own synchronisation.
struct Phase {
    Sync sync = Sync::fence;
    bool asserts = false;  ///< whether to give the assertions that hold
    bool nests = false;    ///< whether origins hold several exclusive locks at once
    std::vector<std::vector<Access>> epochs;  ///< then by origin
    std::vector<Bytes> before;                ///< each rank's memory
    std::vector<Bytes> after;
    std::vector<std::array<std::uint64_t, counters>> notifications;
};

struct Memory {
    std::size_t size = 0;
    std::uint32_t displacement_unit = 1;
    bool from_arena = false;  ///< as from MPI_Alloc_mem
};

struct Program {
    std::uint64_t seed = 0;
    JobConfig job;  ///< without transports
    bool shared_memory = true;
    osc::WindowConfig window;  ///< what all ranks give alike
    bool notifies = false;
    bool uses_device = false;  ///< for some windows and buffers, which the run picks
    std::vector<Memory> memories;
    std::vector<Phase> phases;
};

/// Without a network, all ranks are on one node.
Program generate(std::uint64_t seed, bool has_network);

/// Runs a program, which it uses up, and returns the first difference from the model, if any.
std::optional<std::string> run(Program& program);

}  // namespace farside::test::model
