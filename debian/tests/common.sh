# SPDX-License-Identifier: MIT
# shellcheck shell=sh
# Moves a test out of the source tree, and gives it a policy with one interval of 20 ms.

# shellcheck disable=SC2034
SOURCE=$PWD
cd "$AUTOPKGTEST_TMP" || exit
umask 022
printf '[work]\nbudget = 20ms\n' >policy.ini
export FIXEDTIME_POLICY="$PWD/policy.ini"
