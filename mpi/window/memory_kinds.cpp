#include "mpi/window/memory_kinds.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>

#include "mca/accelerator/drivers.hpp"
#include "mca/fabrics.hpp"
#include "mpi/parameters.hpp"
#include "opal/system.hpp"

namespace farside::mpi {
namespace {

bool is_host_kind(std::string_view kind) noexcept {
    constexpr std::array kinds{
        "system",   "mpi", "mpi:alloc_mem", "mpi:win_allocate", "mpi:win_allocate_shared",
        "cuda:host"};
    return std::ranges::count(kinds, kind) != 0;
}

bool is_known_kind(std::string_view kind) noexcept {
    return is_host_kind(kind) || kind == "cuda" || kind == "cuda:device" || kind == "cuda:managed";
}

bool is_switched_on(const char* variable) { return environment(variable).value_or("0") != "0"; }

/// Open MPI and MPICH have a query for each vendor; Cray's MPI and Intel's have a switch.
bool mpi_takes(std::string_view kind) {
    const auto says_yes = [](const char* query) {
        auto* const function = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, query));
        return function && function() != 0;
    };
    if (is_switched_on("MPICH_GPU_SUPPORT_ENABLED")) return true;
    if (kind == "rocm")
        return says_yes("MPIX_Query_rocm_support") || says_yes("MPIX_Query_hip_support");
    return is_switched_on("I_MPI_OFFLOAD") ||
           says_yes(kind == "cuda" ? "MPIX_Query_cuda_support" : "MPIX_Query_ze_support");
}

/// Whether an adapter of the MPI's can read and write an NVIDIA GPU's memory.
bool has_gpu_direct_rdma() {
    if (mca::mpi_adapters().empty()) return false;
    constexpr std::array signs{"sys/module/nvidia_peermem", "sys/kernel/mm/memory_peers/nv_mem"};
    return is_switched_on("MPICH_GPU_SUPPORT_ENABLED") ||
           std::ranges::any_of(signs, [](const char* sign) {
               return access(concat(mca::system_root(), "/", sign).c_str(), F_OK) == 0;
           });
}

}  // namespace

std::optional<std::string> normalize_asserted_kinds(std::string_view text) {
    std::string list;
    for (const std::string& kind : mca::parse_list(lower_case(text))) {
        if (!is_known_kind(kind)) return "";
        list += concat(list.empty() ? "" : ",", kind);
    }
    return list;
}

bool asserts_host_memory(std::string_view asserted) {
    return !asserted.empty() && std::ranges::all_of(mca::parse_list(asserted), is_host_kind);
}

std::string supported_memory_kinds() {
    std::string kinds;
    for (const accelerator::LoadedDriver& driver : accelerator::loaded_drivers()) {
        if (driver.has_plugin) kinds += concat(",", driver.kind);
    }
    return kinds.empty() ? kinds : "mpi,system" + kinds;
}

bool check_for_gpus(const osc::WindowConfig& config, std::string_view asserted) {
    if (asserts_host_memory(asserted)) return false;
    const std::vector<accelerator::LoadedDriver> drivers = accelerator::loaded_drivers();
    if (drivers.empty() || parameters::keep_gpu_windows.get()) return false;
    for (const accelerator::LoadedDriver& driver : drivers) {
        if (!driver.has_plugin && mpi_takes(driver.kind)) {
            fail(Status::unsupported, "the program has loaded a driver for ", driver.kind,
                 ", whose memory the MPI takes and Farside doesn't.");
        }
    }
    if (!mpi_takes("cuda") || !has_gpu_direct_rdma()) return false;
    if (config.flavor == osc::Flavor::dynamic) return !asserted.empty();
    return config.flavor == osc::Flavor::create &&
           accelerator::locate(config.base, config.size, "its memory").device != nullptr;
}

}  // namespace farside::mpi
