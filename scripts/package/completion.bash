# Bash completion for gpuobs. It reads commands and options from gpuobs's own help.
# shellcheck shell=bash

# Adds the words that start with $word. It is not expanded, as `compgen -W` would do to a file name.
_gpuobs_offer() {
	local each
	for each; do
		[[ $each != "$word"* ]] || COMPREPLY+=("$each")
	done
}

# The same for the last item of a list.
_gpuobs_offer_items() {
	local earlier=${word%"${word##*,}"}
	_gpuobs_offer "${@/#/$earlier}"
}

# Usage: _gpuobs_offer_paths -f|-d|-c
_gpuobs_offer_paths() {
	compopt -o filenames
	mapfile -t COMPREPLY < <(compgen "$1" -- "$word")
}

# Usage: _gpuobs_offer_values OPTION VALUE_NAME
_gpuobs_offer_values() {
	local pids
	case $1 in
	--apis) _gpuobs_offer_items cuda hip opencl level-zero vulkan ascend nccl hccl roctx nvtx ;;
	--attach) _gpuobs_offer auto session multi single ;;
	--compress) _gpuobs_offer zstd deflate none ;;
	--counters | --off-cpu | --stacks) _gpuobs_offer all none ;;
	--max-overhead | --stall | --tracepoint) _gpuobs_offer none ;;
	--sort) _gpuobs_offer launches waiting copies memory pid name ;;
	--to) _gpuobs_offer pftrace kineto folded pprof perfscript ;;
	--pid)
		pids=(/proc/[0-9]*)
		_gpuobs_offer_items "${pids[@]#/proc/}"
		;;
	esac
	case $2 in
	FILE | GLOB | TRACE) _gpuobs_offer_paths -f ;;
	DIR | PATH) _gpuobs_offer_paths -d ;;
	esac
}

_gpuobs() {
	local gpuobs=${1/#\~\//$HOME/} word=$2 previous=$3 command=record at line
	local commands=() options=() pattern='^  (-., |    )(--[^ ]+)( ([^ ]+))?'
	COMPREPLY=()

	for ((at = 1; at < COMP_CWORD; at++)); do
		[[ ${COMP_WORDS[at]} == -- ]] || continue
		if declare -F _command_offset >/dev/null; then
			_command_offset $((at + 1))
		elif ((at + 1 == COMP_CWORD)); then
			_gpuobs_offer_paths -c
		else
			_gpuobs_offer_paths -f
		fi
		return
	done

	mapfile -t commands < <("$gpuobs" --help 2>/dev/null |
		sed -n '/^Usage:$/,/^$/s/^  gpuobs \[\{0,1\}\([a-z-]*\).*/\1/p')
	[[ $COMP_CWORD == 1 || " ${commands[*]} " != *" ${COMP_WORDS[1]} "* ]] || command=${COMP_WORDS[1]}
	# Bash makes three words of --name=value.
	[[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}

	while IFS= read -r line; do
		[[ $line =~ $pattern ]] || continue
		options+=("${BASH_REMATCH[2]}")
		if [[ ${BASH_REMATCH[4]} && ($previous == "${BASH_REMATCH[2]}" || "$previous, " == "${BASH_REMATCH[1]}") ]]; then
			_gpuobs_offer_values "${BASH_REMATCH[2]}" "${BASH_REMATCH[4]}"
			return
		fi
	done < <("$gpuobs" "$command" --help 2>/dev/null)

	if [[ $word != -* && $COMP_CWORD == 1 ]]; then
		_gpuobs_offer "${commands[@]}"
	elif [[ $word != -* && ($command == convert || $command == report) ]]; then
		_gpuobs_offer_paths -f
	else
		_gpuobs_offer "${options[@]}"
	fi
}

complete -F _gpuobs gpuobs
