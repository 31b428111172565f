# FARSIDE_OPENMPI
# Finds Open MPI 4.1 and its internal headers; defines OMPI_CFLAGS, OMPI_LIBS and OMPI_SYSCONFDIR.
AC_DEFUN([FARSIDE_OPENMPI], [
AC_ARG_WITH([openmpi], [AS_HELP_STRING([--with-openmpi=DIR], [use the Open MPI installed in DIR])])
AS_CASE([$with_openmpi],
        [no], [AC_MSG_ERROR([Farside is a set of Open MPI components: it needs Open MPI.])],
        [yes|""], [with_openmpi=],
        [FARSIDE_SEARCH_IN([$with_openmpi], [ompi-c], [--with-openmpi])])
PKG_CHECK_MODULES([OMPI], [ompi-c], [], [AC_MSG_ERROR(
[Open MPI was not found. Install it (Debian: libopenmpi-dev), or use --with-openmpi=DIR.])])

farside_openmpi_version=$($PKG_CONFIG --modversion ompi-c)
farside_openmpi_prefix=$($PKG_CONFIG --variable=prefix ompi-c)
AS_CASE([$farside_openmpi_version], [4.1.*], [], [AC_MSG_ERROR(
[Open MPI in $farside_openmpi_prefix is version $farside_openmpi_version, but Farside needs the 4.1 series:
each series has its own interface for components. Name a 4.1 with --with-openmpi=DIR.])])

# As system headers, so that their warnings aren't taken for ours.
farside_includes=$($PKG_CONFIG --variable=includedir ompi-c)
OMPI_CFLAGS=$(echo " $OMPI_CFLAGS -I$farside_includes/openmpi" | $SED 's/ -I/ -isystem /g')

AC_MSG_CHECKING([for Open MPI's internal headers])
AC_LANG_PUSH([C])
farside_saved=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $OMPI_CFLAGS"
AC_PREPROC_IFELSE([AC_LANG_SOURCE([[
    #include <ompi_config.h>
    #include <ompi/mca/osc/osc.h>
    #include <opal/mca/btl/btl.h>]])], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])
AC_MSG_ERROR([Open MPI in $farside_openmpi_prefix lacks the internal headers that components need.
Install Debian's libopenmpi-dev, or build Open MPI with --with-devel-headers.])])
CPPFLAGS=$farside_saved
AC_LANG_POP([C])

AC_MSG_CHECKING([for the folder of Open MPI's parameter file])
OMPI_SYSCONFDIR=$("$farside_openmpi_prefix/bin/ompi_info" --path sysconfdir --parsable 2>/dev/null |
                  $SED -n 's/^path:sysconfdir://p')
: "${OMPI_SYSCONFDIR:=$farside_openmpi_prefix/etc}"
AC_MSG_RESULT([$OMPI_SYSCONFDIR])
AC_DEFINE_UNQUOTED([FARSIDE_OPENMPI_SYSCONFDIR], ["$OMPI_SYSCONFDIR"])
])
