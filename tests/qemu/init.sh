#!/busybox sh
# shellcheck shell=dash
# The guest's first process. It changes the root, since a chroot cannot make user namespaces.
set -e
/busybox depmod
/busybox modprobe -a virtio_pci 9pnet_virtio 9p
/busybox mkdir /host
/busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
exec /busybox switch_root /host /bin/bash -c "$(/busybox cat /command)"
