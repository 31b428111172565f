#pragma once

#include <array>

#include "mca/parameter.hpp"
#include "opal/text.hpp"

/// The framework's own parameters.
namespace farside::mca::parameters {

inline constexpr Text component_path{
    {"farside_component_path", "",
     "Folders, between colons, to search for Farside's plugins before its own folder"}};

inline constexpr Text host{
    {"farside_host", "auto",
     "What takes the program's one-sided calls: component, inside the Open MPI 4.1 that it was "
     "built for; pmpi, in front of any MPI; or auto, the first that fits",
     [](const Parameter& /*self*/, std::string_view text) -> std::string {
         const std::string name = lower_case(text);
         return name == "auto" || name == "component" || name == "pmpi"
                    ? ""
                    : "give auto, component or pmpi";
     }}};

inline constexpr Flag require{
    {"farside_require", "false",
     "End the job, saying why, rather than leave a window to the MPI's own stack"}};

inline constexpr Text registration_cache{
    {"farside_registration_cache", "auto",
     "Whether large buffers of the program's stay registered: false; auto, where the kernel "
     "reports "
     "every change to their pages; or true, also where it leaves out MADV_GUARD_INSTALL",
     [](const Parameter& /*self*/, std::string_view text) -> std::string {
         return lower_case(text) == "auto" || parse_flag(text) ? "" : "give auto, true or false";
     }}};

inline constexpr Number registration_cache_size{
    {"farside_registration_cache_size", "0",
     "Most bytes that the registration cache pins on each device; 0 for 256 MiB, or a quarter of "
     "the locked-memory limit if that is less"}};

inline constexpr std::array<const Parameter*, 5> all{&component_path, &host, &require,
                                                     &registration_cache, &registration_cache_size};

}  // namespace farside::mca::parameters
