# Frees the room that ended commands take in a sandbox.
# Arguments: the state folder, the bytes to keep of a large output, the days after which all else goes, the names of the
# claims that are still needed with spaces around each, and then the claims whose output is to be cut now.
cd "$1" 2>/dev/null || exit 0
kept=$2 days=$3 needed=$4
shift 4

# In place, since a process that the command left behind may still be writing to the file.
cut_output() {
    [ -f "$1" ] && [ $(wc -c <"$1") -gt $((kept + 1000)) ] || return 0
    end=$(tail -c "$kept" "$1" | tr -d '\000'; echo .)
    printf '[The start of this output was removed to save space.]\n%s' "${end%.}" >"$1"
}
is_needed() {
    name=${1#*/}
    case $needed in *" ${name%%/*} "*) return 0 ;; esac
    return 1
}

for claim; do cut_output "commands/$claim/output"; done
find commands -name output -size "+$((kept / 512))" -mtime +0 2>/dev/null | while IFS= read -r output; do
    is_needed "$output" || cut_output "$output"
done
find commands scripts writes -mindepth 1 -maxdepth 1 -mtime "+$days" 2>/dev/null | while IFS= read -r old; do
    is_needed "$old" || rm -rf "$old"
done
