# Runs in the user's shell. Arguments: claim, saved shell, workspace, staged command.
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
