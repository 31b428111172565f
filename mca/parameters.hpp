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

inline constexpr std::array<const Parameter*, 3> all{&component_path, &host, &require};

}  // namespace farside::mca::parameters
