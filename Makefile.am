# One non-recursive makefile: each folder's part.am adds to the lists below. Libraries, plugins and
# programs are all linked in the top build folder, so that they find each other in .libs.

ACLOCAL_AMFLAGS = -I config

WARNINGS = -Wall -Wextra $(WERROR_FLAGS)
AM_CPPFLAGS = -I$(top_srcdir)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(WARNINGS) $(SANITIZER_FLAGS)
AM_CXXFLAGS = -std=c++20 -pthread -fvisibility=hidden -fvisibility-inlines-hidden $(WARNINGS) \
    $(SANITIZER_FLAGS)

# Nothing of ours is ever unloaded: class descriptors and threads outlive a dlclose. libfarside is
# beside a plugin as built, and one or two folders above it as installed.
LIBRARY_LDFLAGS = -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN' \
    -Wl,--version-script=$(top_srcdir)/config/hidden.map
PLUGIN_LDFLAGS = -module -avoid-version -shared $(LIBRARY_LDFLAGS) \
    -Wl,-rpath,'$$ORIGIN/..' -Wl,-rpath,'$$ORIGIN/../..'

# Farside's own plugins, and the components that Open MPI loads.
plugindir = $(libdir)/farside
openmpidir = $(plugindir)/openmpi

lib_LTLIBRARIES = libfarside.la
libfarside_la_SOURCES =
libfarside_la_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS)
libfarside_la_LIBADD = $(HWLOC_LIBS) -ldl
libfarside_la_LDFLAGS = $(LIBRARY_LDFLAGS)

plugin_LTLIBRARIES =
openmpi_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
bin_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
TESTS =
ROOT_TESTS =
RDMA_TESTS =
EXTRA_DIST = LICENSE autogen.sh quickstart run-tests config/prepare.sh config/hidden.map \
    .clang-format .clang-tidy \
    debian/changelog debian/clean debian/control debian/copyright debian/rules debian/source/format
CLEANFILES =

include opal/part.am
include mca/part.am
include mca/port.am
include mca/datatype.am
include btl_sm/part.am
include btl_ofi/part.am
include btl_uct/part.am
include btl_verbs/part.am
include osc_rdma/data.am
include osc_rdma/part.am
include openmpi/part.am
include openmpi/bridge.am
include openmpi/datatype.am
include openmpi/mpool.am
include tools/part.am
include docs/part.am
include test/part.am
include bench/scale.am
include bench/part.am
include config/install.am
include config/check.am
