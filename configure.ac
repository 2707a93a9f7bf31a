AC_PREREQ([2.69])
AC_INIT([lwpstack], [0.2.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.13 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host], [x86_64-*linux* | aarch64-*linux*], [],
        [AC_MSG_ERROR([lwpstack runs on Linux for x86-64 and aarch64 only, not on $host])])
AM_CONDITIONAL([X86_64], [test "$host_cpu" = x86_64])
AM_CONDITIONAL([AARCH64], [test "$host_cpu" = aarch64])

AC_PROG_CC
# Automake would add u, which ar warns about.
AC_SUBST([ARFLAGS], [cr])
AM_PROG_AR
AC_PROG_RANLIB

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "x$enable_werror" = xyes], [AC_SUBST([WERROR_CFLAGS], [-Werror])])

AC_ARG_ENABLE([sanitizers],
              [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "x$enable_sanitizers" = xyes],
      [AC_SUBST([SANITIZER_FLAGS],
                ["-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])])

AC_ARG_ENABLE([fuzzing],
              [AS_HELP_STRING([--enable-fuzzing], [build only the fuzzer; it needs CC=clang])])
AS_IF([test "x$enable_fuzzing" = xyes],
      [SANITIZER_FLAGS="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
       SANITIZER_FLAGS="$SANITIZER_FLAGS -D__SANITIZE_ADDRESS__"])
AM_CONDITIONAL([FUZZING], [test "x$enable_fuzzing" = xyes])

m4_ifndef([PKG_CHECK_MODULES], [m4_fatal([pkg-config is needed: install it and run autoreconf again])])
modules='libunwind-ptrace libunwind-generic libelf libdw >= 0.171 jansson >= 2.10'
modules="$modules zlib liblzma ncursesw"
PKG_CHECK_MODULES([DEPS], [$modules])
# Debian's lists leave out what libunwind itself needs.
AC_SUBST([STATIC_LIBS], ["`$PKG_CONFIG --static --libs $modules 2>/dev/null` -llzma"])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is missing (Debian: uthash-dev)])])
AC_SEARCH_LIBS([timer_create], [rt])
AC_SEARCH_LIBS([openpty], [util])
AC_SEARCH_LIBS([sqrt], [m])
# It is optional, and only makes source lines faster.
AC_CHECK_HEADER([libdeflate.h], [AC_CHECK_LIB([deflate], [libdeflate_zlib_decompress])])
# libiberty has no pkg-config file.
AC_SEARCH_LIBS([cplus_demangle], [iberty], [],
               [AC_MSG_ERROR([libiberty is missing (Debian: libiberty-dev)])])

# libunwind exports this function, but promises it in no header.
saved_LIBS=$LIBS
LIBS="$DEPS_LIBS $LIBS"
AC_CHECK_FUNC([_U${host_cpu}_dwarf_search_unwind_table], [],
              [AC_MSG_ERROR([this libunwind does not export dwarf_search_unwind_table])])
LIBS=$saved_LIBS

AC_ARG_VAR([PYTHON], [the Python 3 that runs the tests; it needs pytest])
: "${PYTHON:=python3}"

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
