#!/usr/bin/env bash
# enter-tree.sh TREE COMMAND..., as root: becomes the command, with the tree as its root.
# The kernel refuses user namespaces in a chroot, so this changes the root of a mount namespace of
# its own, whose mounts also end with the command.
set -euo pipefail
if [[ $1 != --unshared ]]; then
    exec unshare --mount --propagation private "$0" --unshared "$@"
fi
tree=$(realpath "$2")
shift 2

mount --bind "$tree" "$tree"
cd "$tree"
for directory in dev proc sys; do
    mount --rbind "/$directory" "$directory"
done
# Packages are fetched in the way that the host fetches them.
for file in etc/hosts etc/pip.conf etc/resolv.conf; do
    if [[ -f /$file ]]; then
        touch "$file"
        mount --bind -o ro "/$file" "$file"
    fi
done
mapfile -t kept < <(env | grep -iE '^((https?|no)_proxy|PIP_INDEX_URL|CORDON_TEST_USER)=')

PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
pivot_root . mnt
hash -r
umount --lazy /mnt
cd /
exec env -i PATH="$PATH" HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive "${kept[@]}" "$@"
