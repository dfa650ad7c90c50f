# A process's start time and the machine's boot, which tell it from a later process with the same pid.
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
