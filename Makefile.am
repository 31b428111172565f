# One non-recursive makefile: each folder's part.am adds to the lists below. Libraries, plugins and
# programs are all linked in the top build folder, so that they find each other in .libs.

ACLOCAL_AMFLAGS = -I config

WARNINGS = -Wall -Wextra $(WERROR_FLAGS)
AM_CPPFLAGS = -I$(top_srcdir)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(WARNINGS) $(SANITIZER_FLAGS) $(SANITIZER_CFLAGS)
AM_CXXFLAGS = -std=c++20 -pthread -fvisibility=hidden -fvisibility-inlines-hidden $(WARNINGS) \
    $(UNIT_FLAGS) $(SANITIZER_FLAGS)

# Nothing of ours is ever unloaded: class descriptors and threads outlive a dlclose. libfarside is
# beside a plugin as built, and one or two folders above it as installed.
LIBRARY_LDFLAGS = -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN' \
    -Wl,--version-script=$(top_srcdir)/config/hidden.map,--exclude-libs=libstdc++.a,--gc-sections
# Named behind libtool's back, which would otherwise link every plugin again to install it.
PLUGIN_LDFLAGS = -module -avoid-version -shared $(LIBRARY_LDFLAGS) \
    -Wl,--push-state,--no-as-needed,.libs/libfarside.so,--pop-state \
    -Wl,-rpath,'$$ORIGIN/..' -Wl,-rpath,'$$ORIGIN/../..'

# Farside's own plugins, and the components that Open MPI loads.
plugindir = $(libdir)/farside
openmpidir = $(plugindir)/openmpi

lib_LTLIBRARIES =
plugin_LTLIBRARIES =
openmpi_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
bin_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
TESTS =
ROOT_TESTS =
LONG_TESTS =
RDMA_TESTS =
LONG_RDMA_TESTS =
EXTRA_DIST = CONTRIBUTING.md LICENSE autogen.sh develop quickstart run-tests config/prepare.sh config/hidden.map \
    .clang-format .clang-tidy \
    debian/changelog debian/clean debian/control debian/copyright debian/rules debian/source/format
CLEANFILES =

include config/units.am
include mca/part.am
include config/plugins.am
include mpi/part.am
include openmpi/part.am
include pmpi/part.am
include tools/part.am
include docs/part.am
include test/part.am
include bench/scale.am
include bench/part.am
include config/install.am
include config/check.am

# (The variable keeps Automake from taking this prerequisite for a rule that replaces its own.)
all_plugins = $(plugin_LTLIBRARIES) $(openmpi_LTLIBRARIES) test_plugin.la
$(all_plugins): | libfarside.la
