# shellcheck shell=bash disable=SC2154
# Part of rdma-lab: finds the distribution's kernel, and builds an initial RAM disk for it.
# Uses the caller's $lab, $cache and $provider.

# The first that apt knows is used: Debian 12's newer kernel, any Debian's, any Ubuntu's.
kernel_metapackages=(linux-image-6.12-amd64 linux-image-amd64 linux-image-generic)

# dependencies PACKAGE PATTERN
dependencies() {
	apt-cache depends "$1" 2>/dev/null | awk -v want="^($2)" '$1 ~ /Depends:/ && $2 ~ want {print $2}'
}

# unpack PACKAGE...: extracts packages into the cache without installing them.
unpack() {
	local deb
	echo "rdma-lab: fetching $* (once)" >&2
	if ! (cd "$cache" && apt-get -qq -o Acquire::Retries=3 download "$@" 2>download.log); then
		cat "$cache/download.log" >&2
		cannot_run 'the download failed' 'check the network and run apt-get update'
	fi
	for deb in "$cache"/*.deb; do
		dpkg-deb -x "$deb" "$cache/root"
		rm "$deb"
	done
}

fetch_kernel() {
	local meta image='' parts='linux-modules-|linux-binary-' packages
	command -v apt-get >/dev/null ||
		cannot_run 'it fetches its kernel with apt' 'use Debian or Ubuntu, or a container of one'
	for meta in "${kernel_metapackages[@]}"; do
		image=$(dependencies "$meta" 'linux-image-[0-9]' | sed -n 1p) || true
		[[ -z $image ]] || break
	done
	[[ $image ]] || cannot_run "apt knows none of ${kernel_metapackages[*]}" 'run apt-get update'

	# Ubuntu ships modules apart from the image, and the RDMA ones in linux-modules-extra.
	mapfile -t packages < <({ dependencies "$meta" "$parts" && dependencies "$image" "$parts"; } | sort -u)
	rm -rf "$cache/root" "$cache/siw"
	unpack "$image" "${packages[@]}"
	[[ -e $cache/root/lib ]] || ln -s usr/lib "$cache/root/lib"
	depmod -b "$cache/root" "${image#linux-image-}"
	echo "${image#linux-image-}" >"$cache/release"
}

# load_order MODULE...: fails unless the kernel has them all.
load_order() {
	modprobe -C /dev/null -d "$cache/root" -S "$release" --show-depends -a "$@" 2>/dev/null
}

# Debian does not build Soft-iWARP, so build that one module from its kernel source.
build_siw() {
	local headers=$cache/root/usr/src/linux-headers-$release source packages
	[[ $release =~ ^([0-9]+\.[0-9]+).*-amd64$ ]] ||
		cannot_run "Linux $release has no siw module" 'use -p rxe'
	source=linux-source-${BASH_REMATCH[1]}
	need make make
	need gcc gcc
	mapfile -t packages < <(dependencies "linux-headers-$release" 'linux-headers-|linux-kbuild-')
	((${#packages[@]})) ||
		cannot_run "apt has no headers for Linux $release" "run apt-get update and remove $cache"
	unpack "$source" "linux-headers-$release" "${packages[@]}"
	mkdir -p "$cache/siw"
	tar -xf "$cache/root/usr/src/$source.tar.xz" -C "$cache/siw" --strip-components=5 \
		"$source/drivers/infiniband/sw/siw"
	rm "$cache/root/usr/src/$source.tar.xz"
	sed -i "s| /usr/src/| $cache/root/usr/src/|" "$headers/Makefile"
	MAKEFLAGS='' make -s -j"$(nproc)" -C "$headers" M="$cache/siw" CONFIG_RDMA_SIW=m \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2 ||
		cannot_run 'the siw module does not build' 'install libelf1 and the gcc named above'
	install -D "$cache/siw/siw.ko" "$cache/root/lib/modules/$release/extra/siw.ko"
	depmod -b "$cache/root" "$release"
}

copy_module() {
	local name=${1##*/}
	name=${name%.ko*}.ko
	case $1 in
	*.zst) need zstd zstd && zstd -qdc "$1" ;;
	*) xz -dcf "$1" ;;
	esac >"$tree/modules/$name"
	echo "$name" >>"$tree/order"
}

build_initrd() {
	local tree=$cache/initrd order module
	local required=(virtio_pci 9p 9pnet_virtio overlay virtio_net dummy sch_netem rdma_ucm "$driver")
	rm -rf "$tree"
	mkdir -p "$tree"/{bin,modules,host,scratch,new}
	cp "$(command -v busybox)" "$tree/bin/"
	install "$lab/guest-init" "$tree/init"

	# Older providers ask the crypto layer for these by name; newer kernels have no such modules.
	order=$(load_order crc32_generic crc32c_generic) || true
	order+=$'\n'$(load_order "${required[@]}") ||
		cannot_run "Linux $release lacks one of ${required[*]}" "remove $cache to fetch it again"
	while read -r module; do
		copy_module "$module"
	done < <(awk '$1 == "insmod" && !seen[$2]++ {print $2}' <<<"$order")
	(cd "$tree" && find . | cpio --quiet -o -H newc) >"$initrd.part"
	mv "$initrd.part" "$initrd"
}

# Sets $kernel and $initrd.
prepare_kernel() {
	local release driver=${provider/rxe/rdma_rxe}
	mkdir -p "$cache" || cannot_run "cannot make $cache" 'set RDMA_LAB_CACHE to a writable directory'
	exec 9>"$cache/lock"
	flock 9
	[[ -s $cache/release ]] || fetch_kernel
	release=$(<"$cache/release")
	[[ $provider == rxe ]] || load_order siw >/dev/null || build_siw
	# shellcheck disable=SC2034
	kernel=$cache/root/boot/vmlinuz-$release
	initrd=$cache/$provider-$(cat "$lab"/{guest-init,kernel.sh} "$cache/release" | cksum | cut -d' ' -f1).cpio
	[[ -e $initrd ]] || build_initrd
	exec 9>&-
}
