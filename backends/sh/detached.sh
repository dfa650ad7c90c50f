# The detached process. Arguments: claim, saved shell, workspace, modes, inner script, staged command.
dir=$1 saved=$2 workspace=$3 inner=$5 staged=$6 background=
case $4 in *background*) background=1 ;; esac
LC_ALL=C mkdir "$dir" 2>/dev/null || { rm -f "$staged"; exit; }
birth $$
echo "$$ $mark" >"$dir/pid"
[ ! -e "$dir/ended" ] || exit
trap : HUP INT TERM
shell=sh program= input=/dev/null clean= plain=
# Asking `command -v` for bash would cost a process. Started under sshd, bash would read .bashrc again.
IFS=:
for folder in $PATH; do
    if [ -f "$folder/bash" ] && [ -x "$folder/bash" ]; then shell=bash program=$folder/bash plain=--norc; break; fi
done
unset IFS
[ -z "$background" ] || ! mkfifo "$dir/stdin" || input=$dir/stdin
# The saved exports are the whole environment, so that `unset` lasts too.
[ ! -f "$saved/shell" ] || clean="env -i"
set -- "$4" "${program:-$(command -v sh)}" $plain -c "$inner" $shell "$dir" "$saved" "$workspace" "$staged"
# The mark stands in the shell's first environment, which the command cannot change.
case $1 in *marked*) shift; set -- ${clean:-env} "PERDURE_COMMAND=$dir" "$@" ;; *) shift; set -- $clean "$@" ;; esac
"$@" 0<>"$input" >>"$dir/output" 2>&1
code=$?
if [ -z "$background" ] && [ -s "$dir/shell" ] && [ ! -e "$dir/ended" ]; then
    [ -d "$saved" ] || mkdir -p "$saved"
    mv "$dir/cwd" "$dir/shell" "$saved/"
fi
echo $code >"$dir/exit"
