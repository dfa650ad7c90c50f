# The command runner: POSIX sh, for dash, BusyBox and macOS alike. Its arguments are VERB DIR ...
# For the verb poll, the pauses stand in the place of DIR.
# runner.py puts birth.sh before it, and the text of inner.sh and detached.sh into $inner and $detached.
#
# DIR is one command's claim. Whoever makes it owns the command, so a double launch runs once. It holds:
#   pid     the process group's leader and its birth mark     output  stdout and stderr together
#   exit    the exit code, once there is one                  ended   why it was killed, if it was
#   stdin   a pipe to a background command                    shell   the directory and exports that it left
# The command itself is staged beside it, as DIR and a suffix of the launch's own.

# Sets $state, and $code if there is one.
inspect() {
    code=- pid=
    if [ ! -d "$dir" ]; then state=absent; return; fi
    { read -r pid born <"$dir/pid"; } 2>/dev/null
    if [ -n "$pid" ] && birth "$pid" && [ "$mark" = "$born" ]; then alive=1; else alive=; fi
    if [ -s "$dir/ended" ]; then read -r state <"$dir/ended"
    elif [ -s "$dir/exit" ]; then state=exited; read -r code <"$dir/exit"
    elif [ -n "$alive" ]; then state=running
    elif [ -z "$pid" ]; then state=starting
    else state=lost
    fi
}

# Arguments: offset, most bytes. Prints "STATE CODE SIZE", and then output that is within that size.
report() {
    offset=$1 most=$2
    inspect
    size=0
    [ ! -s "$dir/output" ] || size=$(wc -c <"$dir/output")
    echo "$state $code" $size
    if [ $size -le "$offset" ] || [ "$most" = 0 ]; then return; fi
    [ $((size - offset)) -ge "$most" ] || most=$((size - offset))
    if [ "$offset" = 0 ]; then head -c "$most" "$dir/output"
    else tail -c "+$((offset + 1))" "$dir/output" | head -c "$most"
    fi
}

# Arguments: DIR, offset and most bytes, for each of any number of commands.
all_go_on() {
    while [ $# -gt 0 ]; do
        dir=$1
        inspect
        case $state in running | starting | absent) shift 3 ;; *) return 1 ;; esac
    done
}

# Arguments: the pauses to make until one of the commands ends, as one word, and then those of all_go_on.
poll() {
    pauses=$1
    shift
    for pause in $pauses; do
        all_go_on "$@" || break
        sleep "$pause" 2>/dev/null || sleep 1
    done
    while [ $# -gt 0 ]; do
        dir=$1
        report "$2" "$3"
        shift 3
    done
}

# Arguments: saved shell, workspace, modes, most bytes. The command is on standard input. Starting a program
# costs more than all else here, so a command that has ended is reported with "-" as its size, and none is counted.
start() {
    if [ ! -d "$dir" ]; then
        [ -d "${dir%/*}" ] || (umask 077; mkdir -p "${dir%/*}")
        staged=$dir.$$
        cat >"$staged" || exit
        # A connection cut half-way leaves a command without its last line, which must not run.
        { command . "$staged"; } 2>/dev/null
        if [ "$__perdure_complete" != yes ]; then rm -f "$staged"; exit 1; fi
        launch sh -c "$detached" perdure "$dir" "$1" "$2" "$3" "$inner" "$staged" </dev/null >/dev/null 2>&1
        linger $! </dev/null >/dev/null 2>&1
    else
        cat >/dev/null
    fi
    inspect
    # No `exec`: BusyBox would run head under this shell's signal handlers, and an interrupted write loses output.
    if [ "$state" = exited ]; then echo "$state $code -"; head -c "$4" "$dir/output"; return; fi
    report 0 "$4"
}

# Waits for a child, but only a moment. URG breaks the wait off, and is ignored by any process that does not ask for it.
linger() {
    trap : URG
    while sleep 0.3 || sleep 1; kill -URG $$; do :; done &
    wait "$1"
    kill $!
}

# Start a process in a group of its own. dash refuses `set -m` without a terminal, and macOS has no setsid.
launch() {
    if command -v setsid >/dev/null; then setsid "$@" &
    elif command -v perl >/dev/null; then perl -MPOSIX -e 'POSIX::setsid(); exec @ARGV' "$@" &
    elif command -v bash >/dev/null; then bash -c 'set -m; "$@" & wait' bash "$@" &
    else (trap '' HUP; exec "$@") &
    fi
}

# Sets $targets to the command's group or, where it could not have one, to its process and their descendants.
family() {
    targets=-$pid
    ! kill -0 "$targets" 2>/dev/null || return 0
    if [ -r /proc/self/stat ]; then
        pairs=$(for stat in /proc/[0-9]*/stat; do
            read -r line <"$stat" && set -- ${line##*) } && echo "${line%% *}:$2"
        done 2>/dev/null)
    else pairs=$(ps -A -o pid= -o ppid= | while read -r child parent; do echo "$child:$parent"; done)
    fi
    targets=" $pid " before=
    until [ "$targets" = "$before" ]; do
        before=$targets
        for pair in $pairs; do
            case $targets in *" ${pair%:*} "*) ;; *" ${pair#*:} "*) targets="$targets${pair%:*} " ;; esac
        done
    done
}

# Succeeds if any target took the signal.
signal() {
    taken=1
    for target in $targets; do ! kill "-$1" "$target" 2>/dev/null || taken=0; done
    return $taken
}

# Argument: the reason. Takes the claim if it is free, so that the command never starts; kills the group if not.
cancel() {
    mkdir -p "$dir"
    inspect
    case $state in running | starting) echo "$1" >"$dir/ended" ;; *) return ;; esac
    inspect
    [ -n "$alive" ] || return 0
    family
    signal TERM
    for pause in 0.01 0.02 0.05 0.1 0.3; do
        signal 0 || return 0
        sleep $pause 2>/dev/null || sleep 1
    done
    signal KILL || :
}

verb=$1 dir=$2
shift 2
case $verb in
    start) start "$@" ;;
    poll) poll "$dir" "$@" ;;
    cancel) cancel "$1"; report 0 0 ;;
    write) inspect; [ $state = running ] && [ -p "$dir/stdin" ] && cat 1<>"$dir/stdin" ;;
esac
