#!/bin/sh
# emulating.sh EMULATOR COMMAND...: runs COMMAND, for root, where programs for arm64 start through
# EMULATOR. From Linux 6.7 on a user namespace can have rules of its own for that, so the machine's
# are left alone. In this one every id stands for itself.
set -eu

if [ -z "${MAPPER:-}" ]; then
    (
        while [ "$(readlink /proc/$$/ns/user)" = "$(readlink /proc/self/ns/user)" ]; do sleep 0.1; done
        echo 0 0 65536 | tee /proc/$$/gid_map >/proc/$$/uid_map
    ) &
    MAPPER=$! exec unshare --user --mount sh -c \
        'until grep -q . /proc/self/uid_map; do sleep 0.1; done; exec sh "$@"' - "$0" "$@"
fi

rules=/proc/sys/fs/binfmt_misc
mount -t binfmt_misc none $rules || { echo "this takes Linux 6.7 or later" >&2 && exit 1; }
# An ELF file names its machine at byte 18.
printf ':arm64:M:18:\\xb7\\x00::%s:F' "$1" >$rules/register
shift
exec "$@"
