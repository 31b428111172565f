AC_INIT([Farside], [1.0.0], [], [farside])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIRS([config])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static dlopen])
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([OMPI], [ompi-c])
PKG_CHECK_MODULES([HWLOC], [hwloc])
PKG_CHECK_MODULES([GTEST], [gtest_main])
PKG_CHECK_MODULES([OFI], [libfabric])
PKG_CHECK_MODULES([UCT], [ucx-uct ucx-ucs])
PKG_CHECK_MODULES([VERBS], [libibverbs librdmacm])
AM_CONDITIONAL([BUILD_OFI], [true])
AM_CONDITIONAL([BUILD_UCT], [true])
AM_CONDITIONAL([BUILD_VERBS], [true])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
