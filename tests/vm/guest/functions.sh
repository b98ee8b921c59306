# shellcheck shell=dash disable=SC2153
# What every script in the guest can call. The host bounds each wait, by the script's timeout.

# Usage: wait_for PATTERN FILE PID [COUNT]
wait_for() {
	until [ "$(grep -c "$1" "$2")" -ge "${4:-1}" ]; do
		if ! kill -0 "$3" 2>/dev/null && [ "$(grep -c "$1" "$2")" -lt "${4:-1}" ]; then
			echo "pid $3 has ended without '$1' in: $(cat "$2")" >&2
			return 1
		fi
		sleep 0.05
	done
}

# Starts $workload, which writes to workload.out, and waits for its first `ready` step.
start_ready() {
	rm -f /tmp/go
	mkfifo /tmp/go
	exec 4<>/tmp/go
	: >workload.out
	"$@" <&4 >>workload.out &
	workload=$!
	readies=0
	wait_ready
}

wait_ready() {
	readies=$((readies + 1))
	wait_for '^ready [0-9]' workload.out "$workload" "$readies"
}

go() {
	echo >&4
}

# For several workloads at once. Each writes to NAME.out, and $pids lists them all.
# Usage: start_named NAME COMMAND...
start_named() {
	local name=$1
	shift
	rm -f "/tmp/$name.go"
	mkfifo "/tmp/$name.go"
	: >"$name.out"
	"$@" <>"/tmp/$name.go" >>"$name.out" &
	echo $! >"$name.pid"
	pids=${pids:+$pids,}$!
	wait_for '^ready [0-9]' "$name.out" $!
}

# Lets it run to its Nth `ready` step, or else to its end.
# Usage: run_named NAME [N]
run_named() {
	echo >"/tmp/$1.go"
	if [ "$2" ]; then
		wait_for '^ready [0-9]' "$1.out" "$(cat "$1.pid")" "$2"
	else
		wait "$(cat "$1.pid")"
	fi
}

# Starts $gpuobs with these arguments, and waits until it records. Its messages go to gpuobs.err.
start_gpuobs() {
	: >gpuobs.err
	"$GPUOBS" -o trace.pftrace "$@" 2>>gpuobs.err &
	gpuobs=$!
	wait_for '^recording' gpuobs.err "$gpuobs"
}

attach() {
	start_gpuobs --pid "$workload" "$@"
}

# Waits for a second in which the CPUs were mostly idle, so that gpuobs has caught up.
wait_idle() {
	local before after
	while :; do
		before=$(awk '$1 == "cpu" { print $5 }' /proc/stat)
		sleep 1
		after=$(awk '$1 == "cpu" { print $5 }' /proc/stat)
		[ $((after - before)) -lt 150 ] || return 0
	done
}

# Waits for gpuobs to end, and passes on its messages and its status.
finish_gpuobs() {
	local status=0
	wait "$gpuobs" || status=$?
	cat gpuobs.err >&2
	return "$status"
}

stop_gpuobs() {
	kill -INT "$gpuobs"
	finish_gpuobs
}

# The kernel lets go of a module a little after its last user has ended.
unload() {
	until rmmod "$1"; do
		sleep 0.1
	done
}
