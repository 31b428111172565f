# FARSIDE_CXX20
# Stops unless the C++ compiler and its library have the parts of C++20 that Farside uses.
AC_DEFUN([FARSIDE_CXX20], [
AC_CACHE_CHECK([whether $CXX supports C++20], [farside_cv_cxx20], [
    farside_saved=$CXXFLAGS
    CXXFLAGS="-std=c++20 $CXXFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
        #include <version>
        #if !__cpp_lib_concepts || !__cpp_lib_span || !__cpp_lib_bit_cast || !__cpp_lib_atomic_ref
        #error
        #endif]])], [farside_cv_cxx20=yes], [farside_cv_cxx20=no])
    CXXFLAGS=$farside_saved])
AS_IF([test "$farside_cv_cxx20" = no],
      [AC_MSG_ERROR([$CXX does not support C++20. Name another, as in CXX=g++-12.])])
])

# FARSIDE_IF_LINKS(FLAGS, IF-SO, IF-NOT)
AC_DEFUN([FARSIDE_IF_LINKS], [
AC_MSG_CHECKING([whether $CXX links with $1])
farside_saved=$LDFLAGS
LDFLAGS="$LDFLAGS $1"
AC_LINK_IFELSE([AC_LANG_PROGRAM([], [[delete new int;]])], [farside_links=yes], [farside_links=no])
LDFLAGS=$farside_saved
AC_MSG_RESULT([$farside_links])
AS_IF([test "$farside_links" = yes], [$2], [$3])
])

# FARSIDE_PRIVATE_RUNTIME
# Each library gets a hidden copy of what it needs of the C++ runtime. With the shared one it would call
# the program's operator new, and depend on which runtime the program has loaded, if any.
AC_DEFUN([FARSIDE_PRIVATE_RUNTIME], [
FARSIDE_IF_LINKS([-static-libstdc++ -static-libgcc], [],
                 [AC_MSG_ERROR([$CXX lacks a static C++ runtime. Install it (Red Hat: libstdc++-static).])])
STATIC_RUNTIME_LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--as-needed"
postdeps_CXX=$(echo "$postdeps_CXX" | $SED 's/-lstdc++/-l:libstdc++.a/')
])

# FARSIDE_BUILD_OPTIONS
# Defines WERROR_FLAGS, SANITIZER_FLAGS, SANITIZER_CFLAGS, UNIT_FLAGS and STATIC_RUNTIME_LDFLAGS.
AC_DEFUN([FARSIDE_BUILD_OPTIONS], [
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])],
              [], [enable_werror=no])
AS_IF([test "$enable_werror" != no], [WERROR_FLAGS=-Werror])
AC_SUBST([WERROR_FLAGS])

AC_ARG_ENABLE([assertions],
              [AS_HELP_STRING([--enable-assertions], [check which lock and thread each function has])])
AS_IF([test "${enable_assertions:-no}" != no], [AC_DEFINE([FARSIDE_ASSERTIONS])])

AC_ARG_ENABLE([sanitizer],
              [AS_HELP_STRING([--enable-sanitizer=address|thread],
                              [build for "make check-unit" with ASan and UBSan, or with TSan])],
              [], [enable_sanitizer=no])
AS_CASE([$enable_sanitizer],
        [address], [SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all"],
        [thread], [SANITIZER_FLAGS=-fsanitize=thread],
        [no], [],
        [AC_MSG_ERROR([--enable-sanitizer takes address or thread, not "$enable_sanitizer".])])
AC_SUBST([SANITIZER_FLAGS])
dnl Open MPI's own headers have fences, which ThreadSanitizer can't follow.
AS_IF([test "$enable_sanitizer" = thread], [FARSIDE_IF_LINKS([-Wtsan -Werror], [SANITIZER_CFLAGS=-Wno-tsan])])
AC_SUBST([SANITIZER_CFLAGS])

AS_IF([test "$enable_sanitizer" = no],
      [FARSIDE_PRIVATE_RUNTIME],
      [FARSIDE_IF_LINKS([$SANITIZER_FLAGS], [SANITIZER_FLAGS="$SANITIZER_FLAGS -fno-omit-frame-pointer"],
                        [AC_MSG_ERROR([$CXX lacks the runtime of the $enable_sanitizer sanitizer.])])])
AC_SUBST([STATIC_RUNTIME_LDFLAGS])

AC_ARG_ENABLE([developer],
              [AS_HELP_STRING([--enable-developer], [compile each source file by itself])])
AM_CONDITIONAL([DEVELOPER], [test "$enable_developer" = yes])

dnl GCC takes the files that a unit includes for headers.
FARSIDE_IF_LINKS([-Wsubobject-linkage -Werror], [UNIT_FLAGS=-Wno-subobject-linkage])
AC_SUBST([UNIT_FLAGS])
])
