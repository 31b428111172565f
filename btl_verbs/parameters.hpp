#pragma once

#include <array>

#include "mca/parameter.hpp"

namespace farside::btl::verbs::parameters {

inline constexpr mca::List if_include{
    {"btl_verbs_if_include", "",
     "Adapters (mlx5_0) or ports (mlx5_0:1) to use; if empty, those that UCX_NET_DEVICES allows"}};
inline constexpr mca::Text gid_index{
    {"btl_verbs_gid_index", "auto",
     "Entry of the port's GID table to use; auto follows UCX_IB_GID_INDEX, or prefers RoCE v2 and "
     "there an IPv4 address"}};
inline constexpr mca::Text partition{{"btl_verbs_pkey", "auto",
                                      "InfiniBand partition key, as in 0x8001; auto takes the "
                                      "first of which the port is a full member"}};
inline constexpr mca::Number queue_pairs{
    {"btl_verbs_queue_pairs", "0",
     "Queue pairs for each peer: 1, or more for the usual "
     "four. 0 takes four if all ranks then fit within btl_verbs_max_queue_pairs"},
    0,
    4};
inline constexpr mca::Number max_queue_pairs{
    {"btl_verbs_max_queue_pairs", "0",
     "Most reliable queue pairs of one context, beyond which idle connections are closed. 0 takes "
     "the rank's share of half the adapter, up to 4096"},
    0,
    1U << 20U};
inline constexpr mca::Text service_level{
    {"btl_verbs_service_level", "auto",
     "InfiniBand service level, or Ethernet priority; auto follows UCX_IB_SL, or is 0"}};
inline constexpr mca::Text traffic_class{
    {"btl_verbs_traffic_class", "auto",
     "Traffic class: four times the DSCP. auto follows UCX_IB_TRAFFIC_CLASS, or on RoCE v2 is the "
     "port's own or 106"}};
inline constexpr mca::Flag relaxed_ordering{
    {"btl_verbs_relaxed_ordering", "true",
     "Let the adapter reorder its stores to windows and to the buffers of gets"}};
inline constexpr mca::Number max_message{
    {"btl_verbs_max_message", "32k", "Bytes in the longest message; the same on all ranks"},
    8192,
    1U << 20U};
inline constexpr mca::Number max_inline{
    {"btl_verbs_max_inline", "128", "Bytes, headers included, that go inside a work request"},
    0,
    512};
inline constexpr mca::Number rdma_threshold{
    {"btl_verbs_rdma_threshold", "512", "Bytes from which put and get are preferred to messages"},
    1};
inline constexpr mca::Number credits{
    {"btl_verbs_credits", "32",
     "Small messages that a peer may send ahead; half as many medium and a quarter as many large"},
    1,
    128};
inline constexpr mca::Number buffered_peers{
    {"btl_verbs_buffered_peers", "16",
     "Peers for whose credits receive buffers are added; further peers share those buffers"},
    1,
    4096};
inline constexpr mca::Number send_buffers{
    {"btl_verbs_send_buffers", "512", "Most send buffers of each size, per context"},
    16,
    1U << 20U};
inline constexpr mca::Number eager_peers{
    {"btl_verbs_eager_peers", "16", "Most peers that get an eager RDMA ring; 0 for none"}, 0, 1024};
inline constexpr mca::Number eager_threshold{
    {"btl_verbs_eager_threshold", "16",
     "Small messages that a peer must send, while this rank stays awake, to get its ring"},
    1,
    1U << 30U};
inline constexpr mca::Number eager_slots{
    {"btl_verbs_eager_slots", "32", "Messages that an eager RDMA ring holds"}, 1, 128};
inline constexpr mca::Number ack_timeout{
    {"btl_verbs_ack_timeout", "18",
     "The adapter waits 4 microseconds times 2 to this power for each of its 7 tries"},
    1,
    31};
inline constexpr mca::Duration connect_timeout{
    {"btl_verbs_connect_timeout", "0",
     "Seconds to wait for a new peer, which answers only when it makes progress; 0 for ever"}};

inline constexpr std::array<const mca::Parameter*, 19> all{
    &if_include,      &gid_index,     &partition,        &queue_pairs,    &max_queue_pairs,
    &service_level,   &traffic_class, &relaxed_ordering, &max_message,    &max_inline,
    &rdma_threshold,  &credits,       &buffered_peers,   &send_buffers,   &eager_peers,
    &eager_threshold, &eager_slots,   &ack_timeout,      &connect_timeout};

}  // namespace farside::btl::verbs::parameters
