#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "opal/api.hpp"
#include "opal/bytes.hpp"
#include "osc_rdma/window/allocation.hpp"

namespace farside::osc {

struct Transport;

/// What a process tells the others about itself.
struct Identity {
    /// "rank 1 (node2)"
    [[nodiscard]] std::string describe() const;

    std::uint64_t name;  ///< random, and so unique among jobs that connect later too
    std::uint64_t node;
    std::uint32_t machine;
    std::int32_t world_rank;
    bool always_answers;  ///< has a progress thread, so that silence means failure
    char node_name[39];   // NOLINT(modernize-avoid-c-arrays)
};

/// The way to a process over one transport.
struct Route {
    /// As add_addresses() takes it, once padded with zeroes.
    [[nodiscard]] Bytes encode() const;

    Transport* transport = nullptr;
    ByteView address;
    ByteView directory_key;  ///< to its KeyDirectory, if it has one
};

/// The identities and addresses of the processes that made a window, for every later window among
/// any of them. A large table is kept once on a node, in shared memory.
class ProcessTable : NonMovable {
public:
    ProcessTable(std::span<const Identity> identities, bool shares_memory);

    [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
    [[nodiscard]] const Identity& identity(std::uint32_t index) const noexcept {
        return reinterpret_cast<const Identity*>(columns_[0].bytes.data())[index];
    }
    [[nodiscard]] std::optional<std::uint32_t> find(std::uint64_t name) const noexcept;
    /// Over `transport`, if that reaches the process.
    [[nodiscard]] std::optional<Route> route(std::uint32_t index, const Transport& transport) const;
    /// Those that it has addresses for, best first.
    [[nodiscard]] const std::vector<Transport*>& networks() const noexcept { return networks_; }
    /// The same vector for all windows that have those indices.
    std::shared_ptr<const std::vector<std::uint32_t>> intern(std::vector<std::uint32_t> indices);

    // While its first window is made.
    void add_addresses(Transport& transport, Bytes entries);
    void drop_addresses(const Transport& transport) noexcept;
    /// Copies it for the node's other ranks, if it is large enough for that to matter.
    SharedAddress publish(SharedMemory& arena);
    /// From now on it never changes. `published` may name a copy to use in place of this one.
    void complete(SharedMemory* arena, const SharedAddress& published) noexcept;

    [[nodiscard]] bool is_complete() const noexcept { return is_complete_; }
    [[nodiscard]] bool is_large() const noexcept { return size_ >= 256; }
    const bool shares_memory;  ///< ranks of a node use shared memory

private:
    struct Column {
        const Transport* transport;
        Bytes own;
        ByteView bytes = own;
    };

    [[nodiscard]] std::size_t total_size() const noexcept;

    std::uint32_t size_;
    bool is_complete_ = false;
    std::vector<Column> columns_;  ///< identities, indices in the order of names, and addresses
    std::vector<Transport*> networks_;
    Allocation published_;
    SharedMemory::Mapping mapping_;
    std::vector<std::weak_ptr<const std::vector<std::uint32_t>>> interned_;
};

/// A window's ranks, as entries of a table.
struct ProcessGroup {
    [[nodiscard]] std::uint32_t index(int rank) const noexcept {
        return indices ? (*indices)[rank] : rank;
    }
    [[nodiscard]] const Identity& identity(int rank) const noexcept {
        return table->identity(index(rank));
    }

    std::shared_ptr<ProcessTable> table;
    std::shared_ptr<const std::vector<std::uint32_t>> indices{};  ///< null if they are the ranks
};

}  // namespace farside::osc
