# shellcheck shell=bash
# What context.R cannot do itself, since R has no way to use a descriptor by its number:
# `bash context_r.bash ACTION FOLDER`, where FOLDER is for the driver's own files.
#
# Each action is a short process, because a timeout kills all that a call started but R itself.
folder=$2
case $1 in
start)
    # Standard input stays this one file, and each call's input is appended to it.
    : >"$folder/input"
    exec "$3" "${0%/*}/context.R" "$folder" "$BASH" "$0" <"$folder/input"
    ;;
send)
    PATH=/usr/bin:/bin:$PATH exec cat "$folder/answer" >&3
    ;;
done)
    # Noted first: the engine may kill this process as soon as it has the line.
    : >"$folder/said"
    echo "{\"done\":$3}" >&3
    ;;
take)
    while IFS= read -r -d '' -u 3 field; do
        [[ $field ]] || exit 0
        printf '%s\0' "$field"
    done >"$folder/request"
    exit 3
    ;;
esac
