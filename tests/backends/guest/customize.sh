#!/bin/sh
# Makes a system that unpacks its second disk, a tar file, in /opt and runs the script in it.
set -eu

useradd --create-home --uid 1500 --groups kvm tester
echo guest >/etc/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
printf 'kvm-amd\noverlay\nloop\n' >/etc/modules-load.d/tests.conf
systemctl disable docker.service docker.socket containerd.service

# Where support/debian.py looks for an unpacked kernel package.
kernel=/root/.cache/hutch-dev/kernel-trixie
mkdir -p "$kernel/usr/lib"
cp -al /boot "$kernel"
cp -al /usr/lib/modules "$kernel/usr/lib"

# The newest QEMU, for a test to install over this release's own.
mkdir -p /root/backports/partial
echo 'deb http://deb.debian.org/debian trixie-backports main' >/etc/apt/sources.list.d/backports.list
apt-get update
apt-get install -y --download-only --no-install-recommends -o Dir::Cache::Archives=/root/backports \
    -t trixie-backports qemu-system-x86

cat >/etc/systemd/system/tests.service <<'UNIT'
[Unit]
Requires=dbus.service systemd-logind.service systemd-user-sessions.service
After=dbus.service systemd-logind.service systemd-user-sessions.service
SuccessAction=reboot-immediate
FailureAction=reboot-immediate

[Service]
Type=oneshot
User=root
WorkingDirectory=/opt
ExecStart=sh -c 'tar -xf /dev/nvme0n2 && . ./script'
StandardOutput=file:/dev/ttyS0
Delegate=yes
OOMPolicy=continue
TasksMax=infinity
UNIT
