#!/bin/sh
# enter.sh ROOT PROJECT WORK SCRIPT, in new mount and network namespaces: runs SCRIPT in the system
# ROOT, with PROJECT in /opt. What it writes goes to WORK. A chroot would not do, since the kernel
# refuses user namespaces in one.
set -eu

cd "$3"
mkdir -p root changes/root changes/project work/root work/project tmp
mount -t overlay -o "lowerdir=$1,upperdir=changes/root,workdir=work/root" overlay root
mount -t overlay -o "lowerdir=$2,upperdir=changes/project,workdir=work/project" overlay root/opt
chmod 1777 tmp
mount --bind tmp root/var/tmp
for folder in dev proc sys; do
    mount --rbind "/$folder" "root/$folder"
done
cd root
pivot_root . mnt
umount --lazy /mnt
ip link set lo up
cd /opt
exec env -i HOME=/root PATH=/usr/sbin:/usr/bin sh -ec "$4"
