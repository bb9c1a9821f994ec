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
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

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
PKG_CHECK_MODULES([ZMQ], [libzmq], [have_zmq=yes], [have_zmq=no])
AM_CONDITIONAL([HAVE_ZMQ], [test "x$have_zmq" = xyes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
