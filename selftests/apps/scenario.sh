# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What the scenarios of test_enable.py share. They run under under-systemd, in a guest.
set -Eeuo pipefail
trap 'echo "failed at line $LINENO"; journalctl -n 30 --no-pager' ERR

[ -e /vm/settings ] || {
	echo "${0##*/} changes the system; run it through scripts/vm" >&2
	exit 2
}

UNITS=/etc/systemd/system
PATH=/opt/fixedtime/bin:$PATH

# install_prefix PREFIX: a sandboxed unit cannot see a checkout under /tmp or /home.
install_prefix() {
	rm -rf /opt/fixedtime
	mkdir -p /opt/fixedtime
	cp -r "$1/bin" "$1/lib" /opt/fixedtime/
	python3 -m compileall -q /opt/fixedtime/lib/fixedtime
}

# expect STATUS PHRASE CMD...
expect() {
	local output status=0
	output=$("${@:3}" 2>&1) || status=$?
	printf '$ %s\n%s\n' "${*:3}" "$output"
	[[ $status == "$1" && $output == *"$2"* ]]
}

# unit NAME SETTING...
unit() {
	printf '%s\n' "[Service]" "${@:2}" >"$UNITS/$1.service"
}

main_pid() {
	systemctl show -P MainPID "$1"
}
