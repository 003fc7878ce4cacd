# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Provides the guest's kernels, and builds the module for them.
#
# $CACHE/kernels/NAME holds "release", the bootable "image", the "headers", and
# the "drivers" that the guest needs, named so that they sort in load order.
# Only a guest with a disk loads the "disk-drivers", which come after those.

. scripts/guest/archive.sh

KERNELS="6.1 6.12 newest untested rt debug"
GUEST_DRIVERS=(virtio_pci virtio_console virtio_blk 9pnet_virtio 9p overlay chacha_generic chacha)
DISK_DRIVERS=(crc32c_generic ext4)

# The emulator takes seconds to run a kernel's decompressor, so unpack the image here.
unpack_image() {
	local sectors offset length
	sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$1")
	read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$1")
	# The payload ends with four bytes that give its unpacked size.
	dd if="$1" iflag=skip_bytes,count_bytes bs=1M status=none \
		skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) >"$2.packed"
	xz -dc "$2.packed" >"$2" 2>/dev/null || zstd -qdc "$2.packed" >"$2"
	rm "$2.packed"
}

# collect_drivers DIRECTORY ROOT RELEASE
collect_drivers() {
	local folder path name number=10 wanted=("${GUEST_DRIVERS[@]}")
	mkdir "$1/drivers" "$1/disk-drivers"
	[ -e "$2/lib" ] || ln -s usr/lib "$2/lib"
	depmod -b "$2" "$3" 2>/dev/null
	for folder in drivers disk-drivers; do
		for path in $(modprobe -C /dev/null -d "$2" -S "$3" -qa --show-depends "${wanted[@]}" |
			awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
			number=$((number + 1)) name=$(basename "$path" .xz)
			compgen -G "$1/drivers/*-$name" >/dev/null || xz -dcf "$path" >"$1/$folder/$number-$name"
		done
		wanted=("${DISK_DRIVERS[@]}")
	done
}

# unpack_kernel DIRECTORY SUITE METAPACKAGE [older]: "older" takes the series before that kernel's.
unpack_kernel() {
	local directory=$1 suite=$2 apt=$1/apt root=$1/root image release package pin=

	step "Fetching $3 of Debian $suite into $directory"
	[[ $suite != *-backports ]] || pin=/$suite
	archive_open "$apt" "$suite"
	image=$(archive_depends "$apt" "$3$pin" '^linux-image-[0-9]') || die "Debian $suite has no $3"
	if [ "${4:-}" ]; then
		image=$(archive_apt "$apt" apt-cache pkgnames linux-image- | grep -E '[0-9]-amd64$' | sort -V |
			sed "/^$(cut -d. -f1,2 <<<"$image")\./,\$d" | tail -n 1) pin=
	fi
	release=${image#linux-image-}

	mkdir "$root" "$apt/image"
	for package in "$image" $(archive_depends "$apt" "$image$pin" '^linux-(base|binary|modules)-[0-9]'); do
		archive_tar "$apt" "$package$pin" |
			tar -xC "$apt/image" --exclude='*/kernel/sound' --exclude='*/kernel/drivers/[!bcv]*' \
				--exclude='*/kernel/net/[!9]*' --exclude='*/kernel/fs/[!9efjmno]*'
	done
	unpack_image "$(find "$apt/image" -type f -name 'vmlinuz*' -print -quit)" "$directory/image"
	collect_drivers "$directory" "$apt/image" "$release"

	for package in "linux-headers-$release" \
		$(archive_depends "$apt" "linux-headers-$release$pin" '^linux-(base|headers|kbuild)-[0-9]'); do
		archive_tar "$apt" "$package$pin" | tar -xC "$root"
	done
	ln -s "root/usr/src/linux-headers-$release" "$directory/headers"
	sed -i "s|\([ =]\)/usr/src/|\1$root/usr/src/|" "$directory/headers/Makefile"
	# With this file Kbuild wants pahole, to make type information that no test reads.
	rm -f "$directory/headers/vmlinux"
	echo "$release" >"$directory/release"
	[ "$HOST_SUITE:${suite%-backports}" != bookworm:trixie ] || unpack_toolchain "$apt" "$directory/toolchain"
	rm -rf "$apt"
}

# unpack_toolchain STATE DIRECTORY: Debian 13's compiler, and all else that Kbuild runs.
unpack_toolchain() {
	local package
	archive_apt "$1" apt-get -qq install --download-only --no-install-recommends \
		gcc-14 make bash dash coreutils diffutils findutils grep sed mawk libelf1t64 libssl3t64
	for package in "$1"/archives/*.deb; do
		dpkg-deb -x "$package" "$2"
	done
	ln -s mawk "$2/usr/bin/awk"
}

# build_debug_kernel DIRECTORY: the objects stay outside it, so that a new configuration reuses them.
build_debug_kernel() {
	local source=$CACHE/kernels/source objects=$CACHE/kernels/debug.objects
	local config=$PWD/scripts/guest/debug.config lost
	local make=(make -s -C "$source" O="$objects" KBUILD_BUILD_USER=fixedtime KBUILD_BUILD_HOST=guest)

	cached "$source" unpack_source "$source"
	step "Building the debug kernel in $objects; this takes about 20 CPU minutes, once"
	"${make[@]}" tinyconfig >/dev/null
	grep ^CONFIG "$config" >>"$objects/.config"
	"${make[@]}" olddefconfig >/dev/null 2>&1
	lost=$(grep '=y$' "$config" | grep -vxFf "$objects/.config" || true)
	[ -z "$lost" ] || die "Kconfig refused these lines of $config: $lost"
	"${make[@]}" -j"${JOBS:-$(nproc)}" bzImage modules
	mkdir "$1/drivers" "$1/disk-drivers"
	cp "$objects/arch/x86/boot/bzImage" "$1/image"
	cp "$objects/include/config/kernel.release" "$1/release"
	ln -s "$objects" "$1/headers"
}

# need_kernel NAME: sets KERNEL to the directory of that kernel, fetching it if need be.
need_kernel() {
	KERNEL=$CACHE/kernels/$1
	# A cached kernel that lacks a part is fetched again.
	[ -d "$KERNEL/disk-drivers" ] || rm -f "$KERNEL/.complete"
	case $1:$HOST_SUITE in
	6.1:*) cached "$KERNEL" unpack_kernel "$KERNEL" bookworm linux-image-amd64 ;;
	6.12:bookworm) cached "$KERNEL" unpack_kernel "$KERNEL" bookworm linux-image-6.12-amd64 ;;
	6.12:*) cached "$KERNEL" unpack_kernel "$KERNEL" trixie linux-image-amd64 ;;
	rt:bookworm) cached "$KERNEL" unpack_kernel "$KERNEL" bookworm linux-image-6.12-rt-amd64 ;;
	rt:*) cached "$KERNEL" unpack_kernel "$KERNEL" trixie linux-image-rt-amd64 ;;
	newest:*) cached "$KERNEL" unpack_kernel "$KERNEL" trixie-backports linux-image-amd64 ;;
	untested:*) cached "$KERNEL" unpack_kernel "$KERNEL" trixie-backports linux-image-amd64 older ;;
	debug:*)
		KERNEL+=-$(grep ^CONFIG scripts/guest/debug.config | sha256sum | cut -c-8)
		cached "$KERNEL" build_debug_kernel "$KERNEL"
		;;
	*) die "unknown kernel \"$1\"; choose one of: $KERNELS" ;;
	esac
}

# with_toolchain COMMAND...: a newer Debian's tools need its libraries, so they get its whole /usr.
with_toolchain() {
	if [ -d "$KERNEL/toolchain" ]; then
		# shellcheck disable=SC2016
		unshare -rm sh -c 'mount --bind "$0" /usr && PATH=/usr/bin exec "$@"' "$KERNEL/toolchain/usr" "$@"
	else
		"$@"
	fi
}

# kmake DIRECTORY ARGUMENT...: runs Kbuild of $KERNEL on the module in DIRECTORY.
kmake() {
	with_toolchain env MAKEFLAGS= make -s -j"${JOBS:-$(nproc)}" -C "$KERNEL/headers" \
		M="$1" KCFLAGS=-Werror "${@:2}"
}

# module_source: every file that the module is built from, however deep.
module_source() {
	find module uapi VERSION -type f | LC_ALL=C sort
}

# kbuild TREE ARGUMENT...: runs kmake on a copy of fixedtime's source in TREE.
kbuild() {
	local tree=$1 file
	mkdir -p "$tree/module"
	find "$tree/module" -name '*.[chS]' ! -name '*.mod.c' ! -name probed.h -printf 'module/%P\n' |
		while read -r file; do
			[ -e "$file" ] || rm "$tree/$file"
		done
	for file in $(module_source); do
		cmp -s "$file" "$tree/$file" || install -D -m 644 "$file" "$tree/$file"
	done
	kmake "$tree/module" "${@:2}"
}

build_module() {
	local tree=$PWD/build/module/${KERNEL##*/}
	kbuild "$tree" modules >"$1/log" 2>&1 || {
		cat "$1/log"
		die "the module does not build for Linux $(<"$KERNEL/release")"
	}
	strip --strip-debug -o "$1/fixedtime.ko" "$tree/module/fixedtime.ko"
}

# need_module: sets MODULE to a fixedtime.ko built from this checkout for $KERNEL.
need_module() {
	local directory
	directory=$KERNEL/builds/$(module_source | xargs sha256sum | sha256sum | cut -c-16)
	cached "$directory" build_module "$directory"
	# shellcheck disable=SC2034
	MODULE=$directory/fixedtime.ko
}

# unpack_source DIRECTORY [MEMBER...]: Debian's Linux 6.12 source, or those parts of it.
unpack_source() {
	step "Fetching Debian's kernel source into $1"
	archive_open "$1/apt" "$([ "$HOST_SUITE" = bookworm ] && echo bookworm || echo trixie)"
	archive_tar "$1/apt" linux-source-6.12 | tar -xO ./usr/src/linux-source-6.12.tar.xz |
		xz -dT0 | tar -xC "$1" --strip-components=1 --wildcards "${@:2}"
	rm -rf "$1/apt"
}

# need_tools: sets TOOLS to the parts of the kernel's source that tests and linters use.
need_tools() {
	TOOLS=$CACHE/kernels/tools
	cached "$TOOLS" unpack_source "$TOOLS" '*/tools/testing/selftests/kselftest*.h' \
		'*/scripts/'{checkpatch.pl,spelling.txt,const_structs.checkpatch}
}
