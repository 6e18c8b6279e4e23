#!/busybox sh
# shellcheck shell=dash
# The guest's first process. It changes the root, since a chroot cannot make user namespaces.
set -e
/busybox depmod
/busybox modprobe -a virtio_pci 9pnet_virtio 9p
# A real host loads these when the service first asks what a sandbox's sockets hold.
/busybox modprobe -a unix_diag tcp_diag udp_diag
/busybox mkdir /host
/busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
exec /busybox switch_root /host /bin/bash -c "$(/busybox cat /command)"
