# FARSIDE_SEARCH_IN(DIR, MODULE, OPTION)
# Has pkg-config look in the installation DIR first; stops if MODULE is not there.
AC_DEFUN([FARSIDE_SEARCH_IN], [
farside_found=
for farside_folder in "$1"/lib/pkgconfig "$1"/lib64/pkgconfig "$1"/lib/*/pkgconfig; do
    AS_IF([test -f "$farside_folder/$2.pc"], [farside_found=$(cd "$farside_folder" && pwd); break])
done
AS_IF([test -z "$farside_found"],
      [AC_MSG_ERROR([$3=$1: there is no $2.pc in its lib/pkgconfig. Name the installation's prefix.])])
export PKG_CONFIG_PATH="$farside_found${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
])

# FARSIDE_NETWORK(NAME, VARIABLE, MODULES, LIBRARY, DEBIAN-PACKAGES)
# An optional transport. Defines --with-NAME, VARIABLE_CFLAGS, VARIABLE_LIBS, the conditional
# BUILD_VARIABLE, and farside_NAME_summary.
AC_DEFUN([FARSIDE_NETWORK], [
m4_pushdef([first_module], m4_bpatsubst([$3], [ .*]))
AC_ARG_WITH([$1],
            [AS_HELP_STRING([--with-$1@<:@=DIR@:>@], [build btl_$1 on $4 (default: if it is found)])],
            [], [with_$1=auto])
farside_build=no
AS_CASE([$with_$1], [yes|no|auto], [], [FARSIDE_SEARCH_IN([$with_$1], first_module, [--with-$1])])
AS_IF([test "$with_$1" = no], [farside_$1_summary="no: --without-$1 was given"],
      [PKG_CHECK_MODULES([$2], [$3], [
           farside_build=yes
           farside_$1_summary="yes, on $4 $($PKG_CONFIG --modversion first_module)"], [
           farside_$1_summary="no: pkg-config finds no $3 (Debian: $5)"
           AS_IF([test "$with_$1" != auto], [AC_MSG_ERROR(
[--with-$1 was given, but pkg-config finds no $3.
Install $4 (Debian: $5), or use --with-$1=DIR.])])])])

# Other nodes won't have the user's LD_LIBRARY_PATH, so the plugin must know where the library is.
for farside_flag in $$2_LIBS; do
    AS_CASE([$farside_flag], [-L*], [$2_LIBS="$$2_LIBS -Wl,-rpath,${farside_flag@%:@-L}"])
done
AM_CONDITIONAL([BUILD_$2], [test "$farside_build" = yes])
m4_popdef([first_module])
])
