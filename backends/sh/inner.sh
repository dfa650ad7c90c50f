# Runs in the user's shell. Arguments: claim, saved shell, workspace, staged command.
. "$4"
__perdure_claim=$1 __perdure_saved=$2
__perdure_save() {
    set +eux
    if [ -n "$__perdure_workdir" ] || [ "$PWD" = "$__perdure_empty" ]; then PWD=$__perdure_cwd; fi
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
