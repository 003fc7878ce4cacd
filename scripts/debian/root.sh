# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Makes minimal Debian roots in the cache, and runs commands in them. All of it needs root.

. scripts/guest/archive.sh

ROOTS=$CACHE/roots

# suite_of RELEASE
suite_of() {
	case $1 in
	12) echo bookworm ;;
	13) echo trixie ;;
	*) die "unknown Debian release \"$1\"; choose 12 or 13" ;;
	esac
}

# in_root ROOT COMMAND...: the namespaces take the mounts and any daemon with them when it ends.
in_root() {
	# shellcheck disable=SC2016
	unshare --mount --pid --fork --kill-child sh -ec '
		root=$1
		shift
		mount --rbind "$root" "$root"
		mount -t proc proc "$root/proc"
		mount --rbind /dev "$root/dev"
		mount --rbind /sys "$root/sys"
		cd "$root"
		pivot_root . mnt
		umount -l /mnt
		exec env -i HOME=/root LANG=C.UTF-8 TERM="${TERM:-dumb}" DEBIAN_FRONTEND=noninteractive \
			PATH=/usr/sbin:/usr/bin:/sbin:/bin sh -c "\"\$@\"; exit" sh "$@"
	' sh "$@"
}

# bootstrap ROOT SUITE
bootstrap() {
	local root=$1 suite=$2 main security

	main=$(mirror "$HOST_SUITE")
	security=$(mirror "$HOST_SUITE-security")
	[ -n "$main" ] || die "apt has no source for Debian $HOST_SUITE; add one under /etc/apt"
	step "Making a minimal root of Debian $suite in $root"
	debootstrap --variant=minbase "$suite" "$root" "$main" >"$root.log" ||
		die "debootstrap failed; see $root.log"
	[ -z "$security" ] || echo "deb $security $suite-security main" >>"$root/etc/apt/sources.list"
	apt-config dump Acquire::http Acquire::https >"$root/etc/apt/apt.conf.d/90host"
	echo 'Dpkg::Use-Pty "false";' >"$root/etc/apt/apt.conf.d/90plain"
	cp /etc/hosts "$root/etc/"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
	in_root "$root" apt-get -qq update
	in_root "$root" apt-get clean
}

# copy_minimal RELEASE ROOT: fills ROOT with a fresh minimal system.
copy_minimal() {
	local suite
	suite=$(suite_of "$1")
	cached "$ROOTS/$suite" bootstrap "$ROOTS/$suite" "$suite"
	mkdir -p "$2"
	cp -a --reflink=auto "$ROOTS/$suite/." "$2"
	rm "$2/.complete"
}

# install_in ROOT PACKAGE...
install_in() {
	in_root "$1" apt-get -qq install --no-install-recommends "${@:2}" >/dev/null
}

# need_builder RELEASE: sets BUILDER to a root that has the build dependencies and the checkers.
need_builder() {
	BUILDER=$ROOTS/builder-$1
	cached "$BUILDER" copy_minimal "$1" "$BUILDER"
	install -D -m 644 debian/control "$BUILDER/usr/src/needs/debian/control"
	in_root "$BUILDER" apt-get -qq update
	in_root "$BUILDER" apt-get -qq build-dep --no-install-recommends /usr/src/needs >/dev/null
	install_in "$BUILDER" lintian autopkgtest
}

# become_root ARGUMENT...: starts the script again as root, with mounts of its own.
become_root() {
	[ -z "${FIXEDTIME_UNSHARED:-}" ] || return 0
	command -v debootstrap >/dev/null || scripts/deps
	as_root env FIXEDTIME_UNSHARED=1 FIXEDTIME_CACHE="$CACHE" unshare --mount "scripts/${0##*/}" "$@"
	exit
}

# with_scratch BASE COMMAND...: runs COMMAND with SCRATCH set to a throwaway copy of the root BASE.
with_scratch() {
	local layers
	layers=$(mktemp -d "$ROOTS/scratch.XXXXXX")
	SCRATCH=$layers/root
	(
		trap 'umount -q "$SCRATCH" || true; rm -rf --one-file-system "$layers"' EXIT
		mkdir -m 755 "$layers"/{root,upper,work}
		mount -t overlay -o "lowerdir=$1,upperdir=$layers/upper,workdir=$layers/work" overlay "$SCRATCH"
		"${@:2}"
	)
}

# in_source COMMAND...: runs COMMAND with no privilege, in the scratch root's /srv/fixedtime.
in_source() {
	in_root "$SCRATCH" setpriv --reuid nobody --regid nogroup --clear-groups \
		env -C /srv/fixedtime HOME=/srv "$@"
}

# build_packages OUTPUT: of the source in the scratch root's /srv/fixedtime.
build_packages() {
	chown -R nobody "$SCRATCH/srv"
	in_source dpkg-buildpackage --no-sign -J"${JOBS:-auto}" >"$1/build.log" 2>&1 || {
		tail -n 20 "$1/build.log" >&2
		die "dpkg-buildpackage failed"
	}
	cp "$SCRATCH"/srv/*_* "$1"
}

# copy_source DIRECTORY: the checkout as it stands, less what git ignores.
copy_source() {
	mkdir -p "$1"
	git -c safe.directory="$PWD" ls-files -z --cached --others --exclude-standard |
		tar -c --null --ignore-failed-read -T - | tar -xC "$1" --no-same-owner
}
