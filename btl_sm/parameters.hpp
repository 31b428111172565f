#pragma once

#include <array>

#include "mca/parameter.hpp"

namespace farside::btl::sm::parameters {

inline constexpr mca::Text backing_directory{
    {"btl_sm_backing_directory", "",
     "Folder, best on a tmpfs, whose file system holds shared memory in files without names. "
     "Empty for anonymous memory, which gets its pages when they are first touched."}};
inline constexpr mca::Number max_cached{
    {"btl_sm_max_cached", "64m",
     "Bytes of freed shared memory that a process keeps for reuse; less if little room is left"}};
inline constexpr mca::Number max_message{
    {"btl_sm_max_message", "32k", "Bytes in the longest message"}, 4096, 1U << 24U};
inline constexpr mca::Number max_fragments{
    {"btl_sm_max_fragments", "1024", "Message buffers of each size that a context may have"},
    64,
    1U << 24U};
inline constexpr mca::Flag single_copy{
    {"btl_sm_single_copy", "true",
     "Copy large data straight between processes, where the system allows cross-memory attach"}};
inline constexpr mca::Number rdma_threshold{
    {"btl_sm_rdma_threshold", "0",
     "Bytes from which a single copy is preferred to messages. 0 lets windows time both ways."}};
inline constexpr mca::Number assist_threshold{
    {"btl_sm_assist_threshold", "128k",
     "Bytes from which a target that is polling does part of a single copy; 0 for never"}};

inline constexpr std::array<const mca::Parameter*, 7> all{
    &backing_directory, &max_cached,     &max_message,     &max_fragments,
    &single_copy,       &rdma_threshold, &assist_threshold};

}  // namespace farside::btl::sm::parameters
