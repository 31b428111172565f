// A window's operations in a program that may have a GPU driver.

#include "mca/accelerator/drivers.hpp"
#include "osc_rdma/device/device_reader.hpp"
#include "osc_rdma/device/local_transfer.hpp"
#include "osc_rdma/window/window.hpp"

namespace farside::osc {

[[gnu::noinline]] bool RdmaWindow::try_with_driver(Kind kind, const Buffer* origin,
                                                   const Buffer* result, const Target& target,
                                                   Op op, Extras* extras) {
    if (!accelerator::has_any_driver()) return false;
    const Placement placement =
        place_buffers(op == Op::no_op ? nullptr : origin, result,
                      kind == Kind::get ? "the origin buffer" : "the result buffer");
    if (placement.is_host) return false;
    if (origin && result) {
        fetch_in_full(kind, *origin, *result, target, op, extras, placement);
        return true;
    }
    Operation operation = !origin ? check_get(peers_, *result, target)
                          : kind == Kind::put
                              ? check_put(peers_, *origin, target)
                              : check_accumulate(peers_, *origin, nullptr, target, op);
    operation.placement = placement;
    perform_placed(kind, operation, extras);
    return true;
}

[[gnu::noinline]] void RdmaWindow::fetch_and_op_with_driver(const void* origin, void* result,
                                                            const Target& one, Op op) {
    std::array<std::byte, cache_line> operand{};
    if (op != Op::no_op) load_element(operand.data(), origin, *one.type, "the origin buffer");
    get_accumulate_as(Kind::fetch_and_op, {operand.data(), 1, one.type}, {result, 1, one.type}, one,
                      op);
}

[[gnu::noinline]] bool RdmaWindow::try_swap_with_driver(const void* origin, const void* expected,
                                                        void* result, const Target& one,
                                                        std::byte* operands) {
    accelerator::has_any_driver();  // which may quieten the watch
    load_element(operands, origin, *one.type, "the origin buffer");
    load_element(operands + one.type->size(), expected, *one.type, "the compare buffer");
    const Buffer old{result, 1, one.type};
    const Placement placement = place_buffers(nullptr, &old);
    if (placement.is_host) return false;
    Operation operation = check_compare_and_swap(peers_, operands, result, one);
    operation.placement = placement;
    perform_placed(Kind::compare_and_swap, operation, nullptr);
    return true;
}

void RdmaWindow::perform_placed(Kind kind, const Operation& operation, Extras* extras) {
    if (!direct_.nic_atomics() || !operation.accumulates() || !operation.placement.device() ||
        operation.size == 0)
        return perform(kind, operation, extras);

    // The NIC must do this accumulate if it does the others on those words, and takes host memory.
    Operation on_host = operation;
    on_host.placement = {};
    const Ref<const Datatype> bytes = Datatype::predefined(Element::uint8);
    Bytes operands;
    Bytes old;
    if (accelerator::Device* device = operation.placement.origin) {
        operands.resize(operation.size);
        DeviceReader(*device, operation.origin, operation.size)
            .pack(operands.data(), operation.size);
        on_host.origin = {operands.data(), operands.size(), bytes.get()};
    }
    if (operation.placement.result) {
        old.resize(operation.size);
        on_host.result = {old.data(), old.size(), bytes.get()};
    }
    perform(kind, on_host, extras);
    dispatcher_.locked(call_of(kind, extras), [&] {
        if (PeerTraffic* traffic = dispatcher_.find(operation.rank))
            epochs_.flusher().complete(*traffic, Completeness::local);
        if (old.empty()) return;
        Cursor result(*operation.result.type, operation.result.count);
        engine_.staging().unpack(*operation.placement.result, operation.result_base(), result,
                                 old.data(), old.size());
        engine_.staging().finish();
    });
}

[[gnu::noinline]] void RdmaWindow::perform_here_staged(const Operation& operation,
                                                       std::byte* memory) {
    const auto guard = engine_.lock();
    AccumulateGuard locks(peers_.peek(operation.rank).locks(), memory_);
    const bool is_own = operation.rank == peers_.self();
    perform_staged(engine_.staging(), operation, is_own ? memory_.base() : memory,
                   is_own ? &memory_.regions() : nullptr, locks);
}

}  // namespace farside::osc
