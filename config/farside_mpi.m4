# FARSIDE_MPI
# Looks at each MPI of --with-mpi. The first of each ABI gives that back end's flags: OPENMPI_CFLAGS,
# MPICH_CFLAGS or STANDARD_CFLAGS. The first Open MPI 4.1 with internal headers gets the components.
# That one, or else the first of all, is MPI_CFLAGS, MPI_LIBS and MPICC, for them and for the tests.
AC_DEFUN([FARSIDE_MPI], [
AC_ARG_WITH([mpi], [AS_HELP_STRING([--with-mpi=MPICC@<:@,MPICC...@:>@],
                                   [serve the MPIs of these compilers (default: the mpicc on the path)])])
AC_ARG_WITH([openmpi], [AS_HELP_STRING([--with-openmpi=DIR], [also serve the Open MPI installed in DIR])])
AS_CASE([$with_mpi], [no], [AC_MSG_ERROR([Farside needs an MPI to serve.])], [yes], [with_mpi=])
AS_CASE([$with_openmpi], [yes|no|""], [], [with_mpi="$with_openmpi/bin/mpicc,$with_mpi"])

AC_LANG_PUSH([C])
farside_saved=$CPPFLAGS
farside_hosts= farside_component= MPICC= OPENMPI_CFLAGS= MPICH_CFLAGS= STANDARD_CFLAGS=
farside_sysconfdir= ALL_MPICCS=
for farside_mpicc in $(echo "${with_mpi:-mpicc}" | tr , ' '); do
    FARSIDE_READ_MPICC
    CPPFLAGS="$farside_saved $farside_cflags"
    AC_MSG_CHECKING([for the ABI of $farside_mpicc])
    FARSIDE_MPI_IF([1], [], [AC_MSG_ERROR(
[$farside_mpicc leads to no mpi.h of MPI 3 or later. Install that MPI's headers.])])
    FARSIDE_MPI_IF([defined MPI_ABI_VERSION], [farside_abi=standard; : "${STANDARD_CFLAGS:=$farside_cflags}"],
    [FARSIDE_MPI_IF([defined OPEN_MPI], [farside_abi=openmpi; : "${OPENMPI_CFLAGS:=$farside_cflags}"],
    [FARSIDE_MPI_IF([defined MPICH_VERSION], [farside_abi=mpich; : "${MPICH_CFLAGS:=$farside_cflags}"],
    [AC_MSG_ERROR([$farside_mpicc has neither Open MPI's ABI, nor MPICH's, nor the standard one.])])])])
    AC_MSG_RESULT([$farside_abi])

    farside_how="the $farside_abi back end"
    AS_IF([test -z "$farside_component" && test "$with_openmpi" != no],
          [FARSIDE_MPI_IF([OMPI_MAJOR_VERSION == 4 && OMPI_MINOR_VERSION == 1], [FARSIDE_COMPONENT])])
    AS_IF([test -z "$MPICC"], [MPICC=$farside_mpicc MPI_CFLAGS=$farside_cflags MPI_LIBS=$farside_libs])
    ALL_MPICCS="$ALL_MPICCS $farside_mpicc"
    farside_hosts="$farside_hosts
  MPI         $farside_mpicc: $farside_how"
done
CPPFLAGS=$farside_saved
AC_LANG_POP([C])

m4_foreach_w([variable], [MPICC ALL_MPICCS MPI_CFLAGS MPI_LIBS OPENMPI_CFLAGS MPICH_CFLAGS STANDARD_CFLAGS],
             [AC_SUBST(variable)])
AM_CONDITIONAL([HOST_COMPONENT], [test -n "$farside_component"])
AM_CONDITIONAL([HOST_OPENMPI], [test -n "$OPENMPI_CFLAGS"])
AM_CONDITIONAL([HOST_MPICH], [test -n "$MPICH_CFLAGS"])
AM_CONDITIONAL([HOST_STANDARD], [test -n "$STANDARD_CFLAGS"])
AC_DEFINE_UNQUOTED([FARSIDE_COMPONENT_VERSION], ["$farside_component"])
AC_DEFINE_UNQUOTED([FARSIDE_OPENMPI_SYSCONFDIR], ["$farside_sysconfdir"])
])

# FARSIDE_READ_MPICC
# Makes farside_mpicc, which may be an installation's prefix, a full path, and sets farside_cflags
# and farside_libs. Headers count as the system's, so that their warnings aren't taken for ours.
AC_DEFUN([FARSIDE_READ_MPICC], [
AS_CASE([$farside_mpicc], ["~/"*], [farside_mpicc=$HOME${farside_mpicc@%:@?}])
AS_IF([test -d "$farside_mpicc"], [farside_mpicc=$farside_mpicc/bin/mpicc])
AS_IF([! farside_command=$("$farside_mpicc" -show 2>&AS_MESSAGE_LOG_FD)], [AC_MSG_ERROR(
[cannot run "$farside_mpicc -show". Install an MPI (Debian: libopenmpi-dev), or name its
compiler with --with-mpi=PATH/TO/mpicc.])])
farside_mpicc=$(realpath --no-symlinks "$(command -v "$farside_mpicc")")
farside_cflags="-DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX" farside_libs= farside_internals=
for farside_flag in $(echo "$farside_command" | tr -d "\"'"); do
    AS_CASE([$farside_flag],
            [-I*], [farside_cflags="$farside_cflags -isystem ${farside_flag@%:@-I}"
                    farside_internals="$farside_internals -isystem ${farside_flag@%:@-I}/openmpi"],
            [-D*], [farside_cflags="$farside_cflags $farside_flag"],
            [-L/usr/lib*|-l*], [farside_libs="$farside_libs $farside_flag"],
            [-L*], [farside_libs="$farside_libs $farside_flag -Wl,-rpath,${farside_flag@%:@-L}"])
done
])

# FARSIDE_MPI_IF(CONDITION, IF-TRUE, IF-FALSE): asks the preprocessor about mpi.h.
AC_DEFUN([FARSIDE_MPI_IF], [AC_PREPROC_IFELSE([AC_LANG_SOURCE([[
#include <mpi.h>
#if MPI_VERSION < 3 || !($1)
#error
#endif]])], [$2], [$3])])

# FARSIDE_COMPONENT: takes this Open MPI 4.1 for the components, if it has the internal headers.
AC_DEFUN([FARSIDE_COMPONENT], [
CPPFLAGS="$CPPFLAGS $farside_internals"
AC_PREPROC_IFELSE([AC_LANG_SOURCE([[
    #include <ompi_config.h>
    #include <ompi/mca/osc/osc.h>
    #include <opal/mca/btl/btl.h>]])], [
    farside_info=$("${farside_mpicc%/*}/ompi_info" --version 2>/dev/null;
                   "${farside_mpicc%/*}/ompi_info" --path sysconfdir --parsable 2>/dev/null)
    farside_component=$(echo "$farside_info" | $SED -n 's/^Open MPI v//p')
    farside_sysconfdir=$(echo "$farside_info" | $SED -n 's/^path:sysconfdir://p' | $SED 1q)
    MPICC=$farside_mpicc MPI_CFLAGS="$farside_cflags $farside_internals" MPI_LIBS=$farside_libs
    OPENMPI_CFLAGS=$farside_cflags
    farside_how="the component for Open MPI $farside_component, and $farside_how"], [
    farside_how="$farside_how; a component needs Open MPI's --with-devel-headers"])
])
