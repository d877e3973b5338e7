#!/bin/sh
# plant.sh CHANGES COMMAND...: run in a new mount namespace, this lays CHANGES/etc and CHANGES/dpkg
# over /etc and /var/lib/dpkg there, and runs COMMAND.
set -e
mount -t overlay none -o "lowerdir=/etc,upperdir=$1/etc,workdir=$1/etc.work" /etc
mount -t overlay none -o "lowerdir=/var/lib/dpkg,upperdir=$1/dpkg,workdir=$1/dpkg.work" /var/lib/dpkg
shift
exec "$@"
