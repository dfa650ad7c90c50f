# Runs in the user's shell. Arguments: claim, saved shell, workspace, staged command.
. "$4"
[ -z "$__perdure_secret_names" ] || rm -f "$4"
__perdure_claim=$1 __perdure_saved=$2
# Variables that are not exported, and functions, such as those that a virtual environment needs to be left again.
__perdure_save_the_rest() {
    unset -f __perdure_save __perdure_save_the_rest
    compgen -v >"$__perdure_claim/names"
    while read -r __perdure_name; do
        case $__perdure_name in
            __perdure* | BASH* | COMP_* | EPOCH* | PS[0-4] | DIRSTACK | EUID | FUNCNAME | GROUPS | HISTCMD | _) ;;
            HOSTNAME | HOSTTYPE | LINENO | MACHTYPE | OPTARG | OPTERR | OPTIND | OSTYPE | PIPESTATUS | PPID) ;;
            RANDOM | SECONDS | SHELLOPTS | SRANDOM | UID) ;;
            *) declare -p "$__perdure_name" ;;
        esac
    done <"$__perdure_claim/names" >>"$__perdure_claim/shell"
    { shopt -p extglob; declare -f; } >>"$__perdure_claim/shell"
}
__perdure_save() {
    set +eux
    unset IFS
    if [ -n "$__perdure_workdir" ] || [ "$PWD" = "$__perdure_empty" ]; then PWD=$__perdure_cwd; fi
    printf "%s\n" "$PWD" >"$__perdure_claim/cwd"
    unset PERDURE_COMMAND $__perdure_secret_names
    export -p >"$__perdure_claim/shell"
    [ -z "$BASH_VERSION" ] || __perdure_save_the_rest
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
eval "$__perdure_secrets"
if [ -n "$__perdure_workdir" ]; then
    cd "$__perdure_workdir" 2>/dev/null || { echo "[Cannot enter $__perdure_workdir, so nothing ran.]"; exit 125; }
elif cd "$__perdure_cwd" 2>/dev/null; then :
elif cd "$3" 2>/dev/null; then echo "[$__perdure_cwd no longer exists; back in the workspace, $3]"
else
    # In any folder of the user's, a relative path would reach files that the command was not meant for.
    echo "[The workspace $3 no longer exists, so this ran in an empty scratch folder." \
        "Use absolute paths. Once that folder is made again or moved back, commands run in it.]"
    mkdir "$1/empty" && cd "$1/empty" || exit 125
    __perdure_empty=$PWD
fi
trap "{ __perdure_code=\$?; __perdure_save; } 2>/dev/null; exit \$__perdure_code" EXIT
trap "exit 143" TERM
set --
eval "$__perdure_command"
