// Open MPI's configuration must come before its other headers.
#include <ompi_config.h>
//
#include <ompi/datatype/ompi_datatype.h>

#include "openmpi/osc/internals.h"

bool farside_datatype_is_committed(MPI_Datatype type) { return ompi_datatype_is_committed(type); }

bool farside_datatype_contents(MPI_Datatype type, int integer_count, int* integers,
                               int address_count, MPI_Aint* addresses, int type_count,
                               MPI_Datatype* types) {
    return ompi_datatype_get_args(type, 1, &integer_count, integers, &address_count, addresses,
                                  &type_count, types, NULL) == MPI_SUCCESS;
}
