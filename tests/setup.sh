# shellcheck shell=bash disable=SC2034
# Installing packages and building, for quickstart and .ci/run. Use it from the top of the tree.

library_packages=(libibverbs-dev librdmacm-dev libevent-dev libyaml-dev libsodium-dev libjansson-dev libsystemd-dev)
build_packages=(gcc libc6-dev make autoconf automake libtool pkg-config ibverbs-providers "${library_packages[@]}")
demo_packages=("${build_packages[@]}" jq)
test_packages=("${demo_packages[@]}" check g++ git iproute2 procps)
lab_packages=(qemu-system-x86 busybox-static cpio kmod xz-utils zstd iproute2 ibverbs-utils systemd)
bench_packages=(python3 perftest libzmq3-dev libnng-dev libucx-dev libfabric-dev)
tool_cache=${XDG_CACHE_HOME:-$HOME/.cache}/ringpost-tools

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

can_install() {
	command -v apt-get >/dev/null && { ((EUID == 0)) || command -v sudo >/dev/null; }
}

# One unreachable source should not stop an install that does not need it.
refresh_lists() {
	as_root apt-get -qq update || echo 'apt-get update failed; trying with the lists at hand.' >&2
	lists_are_fresh=yes
}

# The lab downloads its kernel on first use, which stale lists would send to a file that is gone.
refresh_lists_for_lab() {
	[[ -s ${RDMA_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rdma-lab}/release ]] ||
		[[ ${lists_are_fresh-} ]] || ! can_install || refresh_lists
}

# Prints those of its arguments that no installed package is or provides.
missing_packages() {
	comm -23 <(printf '%s\n' "$@" | sort -u) <(
		dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' |
			sed -n 's/^installed //p' | tr -s ' ,' '\n' | sort -u
	)
}

install_packages() {
	local missing
	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian or Ubuntu, so nothing is installed. It needs the equivalents of: $*" >&2
		return
	fi
	mapfile -t missing < <(missing_packages "$@")
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}"
	if can_install; then
		[[ ${lists_are_fresh-} ]] || refresh_lists
		as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=120 \
			-o Acquire::Retries=3 --no-install-recommends install "${missing[@]}" >/dev/null && return
	fi
	echo "Cannot install them. As root, run: apt-get install ${missing[*]}" >&2
	exit 1
}

# Puts promtool on PATH. Where it has no package of its own, it is taken out of the server's,
# since installing that would start a service.
provide_promtool() {
	local download status=0
	PATH=$PATH:$tool_cache
	! command -v promtool >/dev/null || return 0
	command -v apt-get >/dev/null || return
	[[ ${lists_are_fresh-} ]] || ! can_install || refresh_lists
	if can_install && apt-cache show promtool 2>/dev/null | grep -x 'Package: promtool' >/dev/null; then
		install_packages promtool
		return
	fi
	echo "Fetching promtool into $tool_cache"
	download=$(mktemp -d)
	(cd "$download" && quietly apt-get -o Acquire::Retries=3 download prometheus &&
		dpkg-deb -x prometheus_*.deb . && install -D usr/bin/promtool "$tool_cache/promtool") || status=$?
	rm -rf "$download"
	return "$status"
}

# Puts ruff on PATH. Debian 12 has no package of it. The version is fixed, since the rules that it
# applies by default change between versions.
provide_ruff() {
	local version=0.16 prefix
	prefix=$tool_cache/ruff-$version
	if [[ ! -x $prefix/bin/ruff ]]; then
		echo "Installing ruff into $prefix"
		rm -rf "$prefix"
		if command -v micromamba >/dev/null; then
			quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge "ruff=$version"
		else
			install_packages python3-venv
			quietly python3 -m venv "$prefix"
			quietly "$prefix/bin/pip" install "ruff==$version.*"
		fi
	fi
	ln -sf "$prefix/bin/ruff" "$tool_cache/ruff"
	PATH=$tool_cache:$PATH
}

# Sets $sysroot to the headers and libraries of glibc 2.28, as RHEL 8 has them. Needs micromamba.
provide_old_glibc() {
	local prefix=$tool_cache/glibc-2.28
	sysroot=$prefix/x86_64-conda-linux-gnu/sysroot
	[[ ! -e $sysroot/usr/lib64/libc.so ]] || return 0
	echo "Installing glibc 2.28 into $prefix"
	rm -rf "$prefix"
	quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge sysroot_linux-64=2.28
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || { echo "$output" >&2 && return 1; }
}

# configure_in DIRECTORY [ARGUMENT...]: runs each time, so that new packages are found.
configure_in() {
	local top=$PWD directory=$1
	shift
	if [[ -e config.status ]]; then
		echo 'The source tree itself is configured; run "make distclean" first.' >&2
		exit 1
	fi
	[[ -x configure && -e Makefile.in ]] || quietly autoreconf -i
	mkdir -p "$directory"
	(cd "$directory" && quietly "$top/configure" "$@")
}

# make_in DIRECTORY [ARGUMENT...]
make_in() {
	make -s --no-print-directory -j"$(nproc)" -C "$@"
}

# build_in DIRECTORY [CONFIGURE-ARGUMENT...]
build_in() {
	echo "Building in $1/"
	configure_in "$@"
	quietly make_in "$1"
}

# make_tarball DIRECTORY: runs "make dist" there, and sets $tarball to the result's full path.
make_tarball() {
	configure_in "$1"
	rm -f "$1"/ringpost-*.tar.gz
	quietly make_in "$1" dist
	tarball=$(readlink -f "$1"/ringpost-*.tar.gz)
}
