# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completes the fixedtime command in bash.

_fixedtime() {
	# shellcheck disable=SC2034 # _init_completion assigns all four.
	local cur prev words cword index offer
	# "COMMAND -" has the options, and "COMMAND WORD" what may follow that word.
	local -A table=(
		# TABLE
	)
	_init_completion || return

	for ((index = 1; index < COMP_CWORD; index++)); do
		if [[ ${COMP_WORDS[index]} == -- ]]; then
			_command_offset $((index + 1))
			return
		fi
	done

	if ((cword == 1)); then
		offer="${table[commands]} --help"
	elif [[ $cur == -* ]]; then
		offer=${table["${words[1]} -"]-}
	else
		offer=${table["${words[1]} $prev"]-FILE}
	fi

	case $offer in
	FILE)
		_filedir
		return
		;;
	UNIT) offer=$(systemctl list-unit-files --type=service --no-legend 2>/dev/null | cut -d' ' -f1) ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$offer" -- "$cur")
}

complete -F _fixedtime fixedtime
