# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What the repository's scripts share.

# Downloads and slow builds that outlive a checkout.
CACHE=${FIXEDTIME_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/fixedtime}
# shellcheck disable=SC2034
VENV=$CACHE/venv
PATH=$PATH:/usr/sbin:/sbin

step() {
	printf '\n== %s\n' "$*" >&2
}

die() {
	echo "${0##*/}: $*" >&2
	exit 2
}

# usage SYNOPSIS DESCRIPTION ARGUMENT: answers --help, and refuses any other ARGUMENT.
usage() {
	case $3 in
	-h | --help)
		printf 'usage: %s\n\n%s\n' "$1" "$2"
		exit 0
		;;
	esac
	die "unknown argument \"$3\"; usage: $1"
}

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "\"$*\" needs root; install sudo or run this as root"
	fi
}
