#!/bin/sh
# Gives an image what E2B's programs count on: the account `user`, its home, and sudo without a
# password. It needs no useradd, which small images lack, and may run twice.
set -eu

# Whether field $2 (1 or 3) of a line of the file $1 is $3.
has() {
    [ -f "$1" ] || return 1
    while IFS=: read -r name _ id _; do
        case $2$3 in "1$name" | "3$id") return 0 ;; esac
    done <"$1"
    return 1
}

# A mount's files are the host's, and keep their owner.
is_mount() {
    while read -r _ target _; do
        [ "$target" != "$1" ] || return 0
    done </proc/mounts
    return 1
}

furnish_home() {
    chown user: /home/user
    for file in /etc/skel/.[!.]*; do
        copy=/home/user/${file##*/}
        if [ -f "$file" ] && [ ! -e "$copy" ]; then
            cp "$file" "$copy"
            chown user: "$copy"
        fi
    done
}

mkdir -p /workspace /home/user /root /etc/sudoers.d /etc/profile.d
if ! has /etc/passwd 1 user; then
    free=1000
    while has /etc/passwd 3 $free || has /etc/group 3 $free; do free=$((free + 1)); done
    echo "user:x:$free:$free::/home/user:/bin/bash" >>/etc/passwd
    has /etc/group 1 user || echo "user:x:$free:" >>/etc/group
    [ ! -f /etc/shadow ] || echo 'user:*:::::::' >>/etc/shadow
    is_mount /home/user || furnish_home
fi
is_mount /workspace || chown user: /workspace
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user

# Each command is a login shell, and /etc/profile would drop the PATH that it was given.
# shellcheck disable=SC2016
printf '%s\n' '[ -z "${BASH_VERSION-}" ] || [ -z "${E2B_SANDBOX-}" ] ||
while IFS= read -r -d "" given; do
    case $given in PATH=*) PATH=${given#PATH=} ;; esac
done </proc/$$/environ
unset given' >/etc/profile.d/00-given-path.sh
