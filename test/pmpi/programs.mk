# The MPI tests' programs, built as a user would build them. See ./under.
VPATH = $(top)
plain = $(patsubst $(top)/%.c,%,$(wildcard $(addprefix $(top)/test/mpi/,*.c cases/*.c drop_in/*.c))) \
    examples/hash_table examples/stencil
glue = $(addprefix glue-,counted early-read early-read-coarrays notify requests windows)
compile = $(MPICC) -O1 -g1 -pthread -I$(top) -I$(top)/mpi/include -o $@ $(filter %.c,$^) -Wl,-rpath,$(libs) \
    $(if $(filter-out /usr/lib,$(mpi_libs)),-Xlinker -rpath=$(mpi_libs)) \
    -Wl,--as-needed -L$(libs) -lfarside-notify -ldl -lrt

all: $(plain) $(glue)
$(plain) $(glue): $(wildcard $(top)/test/mpi/*.h $(top)/test/mpi/calls/*.h)
$(plain): %: %.c
	$(compile)
glue-early-read: test/mpi/calls/early_read.c
	$(compile)
glue-early-read-coarrays: test/mpi/calls/early_read.c
	$(compile) -DAS_OPENCOARRAYS
glue-%: test/mpi/calls/%.c
	$(compile)
