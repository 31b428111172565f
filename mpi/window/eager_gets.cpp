#include "mpi/window/eager_gets.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <span>
#include <string_view>

#include "mpi/parameters.hpp"

namespace farside::mpi {
namespace {

/// Looks among the constants of the first object, which is the program.
int holds_opencoarrays(dl_phdr_info* program, std::size_t /*size*/, void* found) {
    constexpr std::string_view signature = "libcaf_mpi RUNTIME ERROR";
    for (const ElfW(Phdr) & segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
        if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
        const auto* start = reinterpret_cast<const void*>(program->dlpi_addr + segment.p_vaddr);
        if (memmem(start, segment.p_filesz, signature.data(), signature.size()))
            *static_cast<bool*>(found) = true;
    }
    return 1;
}

/// The library is usually linked statically and stripped, and then only its messages give it away.
bool uses_opencoarrays() {
    if (dlsym(RTLD_DEFAULT, "_gfortran_caf_init")) return true;
    bool found = false;
    if (dlsym(RTLD_DEFAULT, "_gfortran_set_args")) dl_iterate_phdr(holds_opencoarrays, &found);
    return found;
}

}  // namespace

EagerGets::EagerGets() {
    static const Scope scope = [] {
        if (parameters::eager_gets.get()) return Scope::all;
        return parameters::coarray_workaround.get() && uses_opencoarrays() ? Scope::coarrays
                                                                           : Scope::none;
    }();
    scope_ = scope;
}

}  // namespace farside::mpi
