# shellcheck shell=bash
# Sets the guest up as systemd would, runs pytest, and gives the verdict on the second serial port.
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 -o nsdelegate,memory_recursiveprot cgroup2 /sys/fs/cgroup
echo '+cpu +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
mkdir /dev/shm /dev/pts
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /tmp
if [[ $PWD == /tmp/* ]]; then # the checkout has just been covered
    mkdir -p "$PWD"
    mount --no-canonicalize --bind . "$PWD"
    cd "$PWD" || exit
fi
ln -s /proc/self/fd /dev/fd
busybox ip link set lo up

export HOME=/tmp LANG=C.UTF-8 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
echo "Linux $(uname -r)"
if python3 -m pytest -p pytest_timeout -p support -p qemu.delegation -p qemu.selection --timeout 900 "$@"; then
    echo passed >/dev/ttyS1
fi
busybox poweroff -f
