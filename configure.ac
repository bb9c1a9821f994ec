AC_PREREQ([2.69])
AC_INIT([ringpost], [0.1.0])
AC_CONFIG_SRCDIR([include/ringpost.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
dnl The default, "cru", draws a warning from an ar that builds deterministic archives.
: ${ARFLAGS=cr} ${AR_FLAGS=cr}
AC_SUBST([ARFLAGS])
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

dnl Before glibc 2.34, these parts of it are libraries of their own.
AC_SEARCH_LIBS([timer_create], [rt])
AC_SEARCH_LIBS([dlopen], [dl])

PKG_CHECK_MODULES([RDMA], [libibverbs librdmacm])
PKG_CHECK_MODULES([EVENT], [libevent >= 2.1])
PKG_CHECK_MODULES([YAML], [yaml-0.1])
PKG_CHECK_MODULES([SODIUM], [libsodium])
PKG_CHECK_MODULES([JANSSON], [jansson])

AC_ARG_WITH([systemd],
  [AS_HELP_STRING([--without-systemd], [build without libsystemd])], [], [with_systemd=check])
AS_IF([test "x$with_systemd" != xno],
  [PKG_CHECK_MODULES([SYSTEMD], [libsystemd],
    [AC_DEFINE([HAVE_SYSTEMD], [1], [Define to 1 to use libsystemd.])],
    [AS_IF([test "x$with_systemd" = xyes], [AC_MSG_ERROR([libsystemd was not found])])])])

PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "x$have_check" = xyes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

dnl The benchmarks compare Ringpost with whichever of these are installed.
AC_ARG_ENABLE([benchmarks], [AS_HELP_STRING([--disable-benchmarks], [do not build tests/bench])])
AS_IF([test "x$enable_benchmarks" != xno],
  [PKG_CHECK_MODULES([ZMQ], [libzmq], [have_zmq=yes], [have_zmq=no])
   PKG_CHECK_MODULES([UCX], [ucx], [have_ucx=yes], [have_ucx=no])
   AC_CHECK_HEADER([rdma/fabric.h], [have_fabric=yes])
   AC_CHECK_HEADER([nng/nng.h], [have_nng=yes])])
AM_CONDITIONAL([BENCHMARKS], [test "x$enable_benchmarks" != xno])
AM_CONDITIONAL([HAVE_ZMQ], [test "x$have_zmq" = xyes])
AM_CONDITIONAL([HAVE_UCX], [test "x$have_ucx" = xyes])
AM_CONDITIONAL([HAVE_FABRIC], [test "x$have_fabric" = xyes])
AM_CONDITIONAL([HAVE_NNG], [test "x$have_nng" = xyes])

AC_CONFIG_FILES([Makefile ringpost.pc:client-lib/ringpost.pc.in])
AC_OUTPUT
