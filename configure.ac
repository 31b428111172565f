AC_INIT([Farside], [1.0.0], [], [farside])
AC_CONFIG_SRCDIR([mca/btl.hpp])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIRS([config])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static dlopen])
# Our libraries find each other through $ORIGIN. The absolute paths that libtool would put first
# would make a moved installation load whatever is at the old place.
hardcode_into_libs=no

AC_LANG([C++])
FARSIDE_CXX20
FARSIDE_BUILD_OPTIONS

m4_pattern_forbid([^PKG_PROG], [Install pkg-config, then run ./autogen.sh again.])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config was not found. Install it.])])
PKG_INSTALLDIR

FARSIDE_MPI
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.1], [],
                  [AC_MSG_ERROR([hwloc 2.1 or later was not found. Install it (Debian: libhwloc-dev).])])

FARSIDE_NETWORK([verbs], [VERBS], [libibverbs >= 1.11.32], [rdma-core], [libibverbs-dev])
FARSIDE_NETWORK([uct], [UCT], [ucx-uct ucx-ucs], [UCX], [libucx-dev])
FARSIDE_NETWORK([ofi], [OFI], [libfabric >= 1.17], [libfabric], [libfabric-dev])

PKG_CHECK_MODULES([DWARF], [libdw], [lines_summary=yes],
                  [lines_summary="no: pkg-config finds no libdw (Debian: libdw-dev), so messages give only offsets"])
AM_CONDITIONAL([BUILD_DWARF], [test "$lines_summary" = yes])

PKG_CHECK_MODULES([GTEST], [gtest_main], [have_gtest=yes tests_summary=yes],
                  [have_gtest=no tests_summary="no: pkg-config finds no gtest_main (Debian: libgtest-dev)"])
AM_CONDITIONAL([HAVE_GTEST], [test "$have_gtest" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_IF([test "$silent" != yes], [cat <<END

Farside $PACKAGE_VERSION

  prefix      $prefix$farside_hosts
  btl_sm      yes
  btl_tcp     yes
  btl_verbs   $farside_verbs_summary
  btl_uct     $farside_uct_summary
  btl_ofi     $farside_ofi_summary
  lines       $lines_summary
  tests       $tests_summary
  sanitizer   $enable_sanitizer
END
])
