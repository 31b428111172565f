#pragma once

#include <array>

#include "mca/parameter.hpp"

namespace farside::btl::ofi::parameters {

inline constexpr mca::List provider_include{
    {"btl_ofi_provider_include", "",
     "libfabric providers to try, best first, such as verbs, net, tcp or shm. If empty, those in "
     "FI_PROVIDER, or else efa, cxi, opx, psm2, verbs and then sockets."}};

inline constexpr mca::Number max_message{
    {"btl_ofi_max_message", "0",
     "Bytes in the longest message, at least 4k and the same on every rank. 0 suits it to the "
     "provider."},
    0,
    1U << 20U};

inline constexpr mca::Number rdma_threshold{
    {"btl_ofi_rdma_threshold", "0",
     "Bytes from which put and get are preferred to messages. 0 suits it to the provider."}};

inline constexpr mca::Number max_fragments{
    {"btl_ofi_max_fragments", "1024", "The most send buffers of one size that a context holds."},
    64,
    1U << 20U};

inline constexpr mca::Duration reconnect_timeout{
    {"btl_ofi_reconnect_timeout", "2",
     "Seconds after which a peer has failed if ofi_rxm has lost its connection and can't make "
     "another. A peer that is stopped is waited for."},
    std::chrono::seconds(1)};

inline constexpr std::array<const mca::Parameter*, 5> all{
    &provider_include, &max_message, &rdma_threshold, &max_fragments, &reconnect_timeout};

}  // namespace farside::btl::ofi::parameters
