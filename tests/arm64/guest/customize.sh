#!/bin/sh
# Makes a system that unpacks its second disk, a tar file, in /opt and runs the script in it.
set -eu

echo '127.0.0.1 localhost' >/etc/hosts
cat >/init <<'INIT'
#!/bin/sh
export PATH=/usr/sbin:/usr/bin HOME=/root
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 devpts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
modprobe -a overlay loop
hostname localhost
ip link set lo up
cd /opt && tar -xf /dev/nvme0n2 && sh ./script </dev/null
echo b >/proc/sysrq-trigger
INIT
chmod +x /init
