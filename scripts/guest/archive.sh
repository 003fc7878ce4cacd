# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Unpacks Debian packages into the cache, with no privilege and nothing installed.

HOST_SUITE=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)

# cached DIRECTORY COMMAND...: unless DIRECTORY is complete, has COMMAND fill it, once and alone.
cached() {
	local directory=$1
	[ ! -e "$directory/.complete" ] || return 0
	mkdir -p "${directory%/*}"
	(
		flock 9
		[ ! -e "$directory/.complete" ] || exit 0
		rm -rf "$directory"
		mkdir "$directory"
		"${@:2}" >&2 9>&-
		touch "$directory/.complete"
	) 9>"$directory.lock"
}

# mirror SUITE: the address from which the host's apt takes SUITE.
mirror() {
	apt-get update --print-uris | sed -n "s|^'\(.*\)/dists/$1/InRelease'.*|\1|p" | sed -n 1p
}

# archive_apt STATE TOOL ARGUMENT...: runs an apt tool that sees only the lists in STATE.
archive_apt() {
	"$2" -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts="$1/none" \
		-o Dir::Etc::Preferences=/dev/null -o Dir::Etc::PreferencesParts="$1/none" \
		-o Dir::State::Lists="$1/lists" -o Dir::State::status=/dev/null \
		-o Dir::Cache="$1" -o Dir::Cache::pkgcache=pkgcache.bin -o Debug::NoLocking=1 \
		-o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 "${@:3}"
}

# archive_open STATE SUITE: fetches the package lists of SUITE from the host's own mirror.
archive_open() {
	local state=$1 suite=$2 base=${2%-backports} main security
	local entry="deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages]"

	main=$(mirror "$HOST_SUITE")
	security=$(mirror "$HOST_SUITE-security")
	[ -n "$main" ] || die "apt has no source for Debian $HOST_SUITE; add one under /etc/apt"
	mkdir -p "$state/none" "$state/lists/partial" "$state/archives/partial"
	{
		echo "$entry $main $base main"
		[ "$suite" = "$base" ] || echo "$entry $main $suite main"
		[ -z "$security" ] || echo "$entry $security $base-security main"
	} >"$state/sources.list"
	# The host's hooks tend the host's caches, which these lists are no part of.
	printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$state/apt.conf"
	archive_apt "$state" apt-get -c "$state/apt.conf" -qq update --error-on=any ||
		die "cannot fetch the package lists of $suite from $main"
}

# archive_depends STATE PACKAGE PATTERN: the dependencies of PACKAGE whose names match.
archive_depends() {
	archive_apt "$1" apt-cache depends --important "$2" | sed -n 's/.*Depends: //p' | grep -E "$3"
}

# archive_tar STATE PACKAGE: writes the files of PACKAGE as a tar stream.
archive_tar() {
	(cd "$1" && archive_apt "$1" apt-get -qq download "$2") >&2 || die "cannot download $2"
	dpkg-deb --fsys-tarfile "$1/${2%/*}"_*.deb
}
