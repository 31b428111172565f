#include "openmpi/coarray_workaround.hpp"

#include <dlfcn.h>

#include "openmpi/osc_parameters.hpp"

namespace farside::openmpi {
namespace {

bool is_wanted() {
    static const bool wanted = parameters::coarray_workaround.get() &&
                               dlsym(RTLD_DEFAULT, "_gfortran_set_args") != nullptr;
    return wanted;
}

}  // namespace

CoarrayWorkaround::CoarrayWorkaround() : enabled_(is_wanted()) {}

}  // namespace farside::openmpi
