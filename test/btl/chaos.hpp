#pragma once

// A BTL for tests, within one process, that takes every liberty the contract allows. Link
// libchaos.la, construct a chaos::Component, and use it as any other. Contexts may be in different
// threads, and everything here is thread-safe.

#include <cstdint>
#include <memory>
#include <vector>

#include "mca/btl.hpp"

namespace farside::btl::chaos {

// Typical devices, to be used as they are or changed.
inline constexpr Capabilities messages_only{.max_message = 4096};
inline constexpr Capabilities software_rdma{.max_message = 8192,
                                            .put = Rdma::software,
                                            .get = Rdma::software,
                                            .max_transfer = 1U << 20U,
                                            .rdma_threshold = 8192,
                                            .registers_memory = true};
inline constexpr Capabilities hardware_rdma{.max_message = 4096,
                                            .put = Rdma::hardware,
                                            .get = Rdma::hardware,
                                            .atomics = Rdma::hardware,
                                            .max_transfer = 40000,
                                            .rdma_threshold = 1,
                                            .registers_memory = true,
                                            .needs_local_region = true};

/// As that, and a short put needs no region.
inline constexpr Capabilities inline_rdma = [] {
    Capabilities can = hardware_rdma;
    can.max_inline = 100;
    return can;
}();

struct Options {
    std::uint64_t seed = 1;
    /// No handshakes, delays, reordering or arbitrary refusals. Back-pressure remains.
    bool calm = false;
    /// One for each rail. A device reaches those that agree with it on messages, put and get.
    std::vector<Capabilities> devices{messages_only};
    /// Costs a file descriptor for each context. Without it, sleepers are told `briefly`.
    bool wait_descriptor = false;
    bool interchangeable = false;     ///< the devices are one Device::group
    std::size_t max_fragments = 256;  ///< of one context
    std::size_t max_unread = 32;      ///< messages from one context to another
};

/// Where a failure can be injected. A transfer is a put, a get or an atomic.
enum class Step : std::uint8_t {
    open,                 ///< Device::open throws
    allocation,           ///< Context::allocate throws
    registration,         ///< register_memory or allocate_region throws
    import,               ///< import_key throws
    send_post,            ///< an otherwise accepted send is `failed`
    send_completion,      ///< the message is lost, and the endpoint fails
    transfer_post,        ///< an otherwise accepted transfer is `failed`
    transfer_completion,  ///< the transfer moves nothing, and completes with an error
};

inline constexpr Failure injected{Status::transport_failed, 4242,
                                  "a failure that the test injected"};

/// Totals over all contexts.
struct Counts {
    std::uint64_t connections = 0;  ///< endpoints made
    std::uint64_t messages = 0;
    std::uint64_t message_bytes = 0;
    std::uint64_t puts = 0;
    std::uint64_t gets = 0;
    std::uint64_t atomics = 0;
    std::uint64_t relaxed_registrations = 0;
    std::uint64_t regions = 0;  ///< registered now
    /// Operations that broke the contract, and so failed: a dead or foreign key, an address out of
    /// bounds, a missing local region, an oversized message.
    std::uint64_t violations = 0;
};

class Network;

/// A network of its own: its contexts reach no other component's. They may outlive it.
class Component final : public btl::Component {
public:
    explicit Component(const Options& options = {});

    [[nodiscard]] int priority() const override { return 0; }
    [[nodiscard]] mca::Parameters parameters() const override { return {}; }
    std::vector<Ref<Device>> discover(const Query& query) override;

    /// Fails `count` calls of `step`, starting with the `nth` from now (1 is the next), on whatever
    /// context they come. Replaces the step's earlier plan.
    void fail_at(Step step, std::uint64_t nth, std::uint64_t count = 1);
    /// How often `step` has been reached, so that a test can fail each in turn.
    [[nodiscard]] std::uint64_t calls(Step step) const;

    /// Silences the open contexts called `name`: nothing more gets in or out, and nobody is told.
    void cut_off(std::uint64_t name);
    /// The same for one of them, by the order in which they were opened.
    void cut_off(std::uint64_t name, std::size_t rail);
    /// Delivers these bytes to the open context called `target`, as a message from `source`.
    void inject(std::uint64_t source, std::uint64_t target, std::uint8_t tag, ByteView payload);

    [[nodiscard]] Counts counts() const;

private:
    std::shared_ptr<Network> network_;
};

}  // namespace farside::btl::chaos
