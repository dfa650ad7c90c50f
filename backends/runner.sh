# The command runner: POSIX sh, for dash, BusyBox and macOS alike. Usage: sh -c "$(cat runner.sh)" sh VERB DIR ...
#
# DIR is one command's claim. Whoever makes it owns the command, so a double launch runs once. It holds:
#   pid     the process group's leader and its birth mark     output  stdout and stderr together
#   exit    the exit code, once there is one                  ended   why it was killed, if it was
#   stdin   a pipe to a background command                    shell   the directory and exports that it left
# The command itself is staged beside it, as DIR.PID.

# A process's start time and the machine's boot, which tell it from a later process with the same pid.
birth='
birth() {
    mark=
    if [ -r /proc/self/stat ]; then
        { read -r line <"/proc/$1/stat"; } 2>/dev/null || return 1
        set -- ${line##*) }
        [ "$1" != Z ] || return 1
        { read -r boot </proc/sys/kernel/random/boot_id; } 2>/dev/null
        mark=${20}-$boot
    else
        kill -0 "$1" 2>/dev/null || return 1
        mark=$(LC_ALL=C TZ=UTC ps -o lstart= -p "$1" | tr -d " ")
    fi
}
'

# Runs in the user's shell. Arguments: claim, saved shell, workspace, staged command.
inner='
. "$4"
__perdure_claim=$1 __perdure_saved=$2
__perdure_save() {
    set +eux
    printf "%s\n" "$PWD" >"$__perdure_claim/cwd"
    export -p >"$__perdure_claim/shell"
    # Most commands change neither, which bash can see without starting a program.
    [ -n "$BASH_VERSION" ] && [ "$PWD" = "$__perdure_cwd" ] && [ -f "$__perdure_saved/shell" ] || return
    IFS= read -rd "" __perdure_old <"$__perdure_saved/shell"
    IFS= read -rd "" __perdure_new <"$__perdure_claim/shell"
    [ "$__perdure_old" != "$__perdure_new" ] || : >"$__perdure_claim/shell"
}
if [ -f "$2/shell" ]; then
    { command . "$2/shell"; IFS= read -r __perdure_cwd <"$2/cwd"; } 2>/dev/null
else
    __perdure_cwd=$3
    eval "$__perdure_exports"
fi
cd "$__perdure_cwd" 2>/dev/null || {
    echo "[$__perdure_cwd no longer exists; back in the workspace, $3]"
    cd "$3" || exit 125
}
trap "{ __perdure_code=\$?; __perdure_save; } 2>/dev/null; exit \$__perdure_code" EXIT
trap "exit 143" TERM
set --
eval "$__perdure_command"
'

# The detached process. Arguments: claim, saved shell, workspace, background, inner script, staged command.
detached=$birth'
dir=$1 saved=$2 workspace=$3 background=$4 inner=$5 staged=$6
mkdir "$dir" 2>/dev/null || { rm -f "$staged"; exit; }
birth $$
echo "$$ $mark" >"$dir/pid"
[ ! -e "$dir/ended" ] || exit
trap : HUP INT TERM
shell=sh input=/dev/null clean= plain=
# Started under sshd, bash would read .bashrc again.
! command -v bash >/dev/null || shell=bash plain=--norc
[ -z "$background" ] || ! mkfifo "$dir/stdin" || input=$dir/stdin
# The saved exports are the whole environment, so that `unset` lasts too.
[ ! -f "$saved/shell" ] || clean="env -i"
$clean "$(command -v $shell)" $plain -c "$inner" $shell "$dir" "$saved" "$workspace" "$staged" \
    0<>"$input" >>"$dir/output" 2>&1
code=$?
if [ -z "$background" ] && [ -s "$dir/shell" ] && [ ! -e "$dir/ended" ]; then
    [ -d "$saved" ] || mkdir -p "$saved"
    mv "$dir/cwd" "$dir/shell" "$saved/"
fi
echo $code >"$dir/exit"
'

eval "$birth"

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

# Arguments: offset, most bytes, then the pauses to make while the command runs. Prints "STATE CODE SIZE" and output.
poll() {
    offset=$1 most=$2
    shift 2
    inspect
    for pause; do
        case $state in running | starting | absent) ;; *) break ;; esac
        sleep "$pause" 2>/dev/null || sleep 1
        inspect
    done
    size=0
    [ ! -s "$dir/output" ] || size=$(wc -c <"$dir/output")
    echo "$state $code" $size
    if [ $size -le "$offset" ] || [ "$most" = 0 ]; then return; fi
    if [ "$offset" = 0 ]; then head -c "$most" "$dir/output"
    else tail -c "+$((offset + 1))" "$dir/output" | head -c "$most"
    fi
}

# Arguments: saved shell, workspace, background, most bytes. The command is on standard input. Starting a program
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
    if [ "$state" = exited ]; then echo "$state $code -"; exec head -c "$4" "$dir/output"; fi
    poll 0 "$4"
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
    poll) poll "$@" ;;
    cancel) cancel "$1"; poll 0 0 ;;
    write) inspect; [ $state = running ] && [ -p "$dir/stdin" ] && cat 1<>"$dir/stdin" ;;
esac
