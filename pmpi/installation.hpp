#pragma once

#include <array>
#include <filesystem>
#include <string_view>

#include "opal/text.hpp"

namespace farside::pmpi {

/// An ABI that a back end may be built for.
struct Abi {
    std::string_view name;
    std::string_view serves;
};

/// In the order of `farside_abi`.
inline constexpr std::array<Abi, 3> abis{{{"openmpi", "Open MPI 4 and 5"},
                                          {"mpich", "MPICH, MVAPICH and Intel MPI"},
                                          {"standard", "MPI's standard ABI"}}};

/// Where the hosts are: in an installation's lib/farside, or in a build's .libs.
struct Installation {
    [[nodiscard]] std::filesystem::path front() const { return folder / "libfarside-front.so"; }
    [[nodiscard]] std::filesystem::path back_end(const Abi& abi) const {
        return folder / concat("farside_pmpi_", abi.name, ".so");
    }
    [[nodiscard]] std::filesystem::path components() const {
        return folder.filename() == ".libs" ? folder : folder / "openmpi";
    }
    [[nodiscard]] std::filesystem::path component() const {
        return components() / "mca_osc_farside.so";
    }
    [[nodiscard]] bool has_component() const { return exists(component()); }

    std::filesystem::path folder;
};

}  // namespace farside::pmpi
