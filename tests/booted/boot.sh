#!/usr/bin/env bash
# boot.sh TREE PYTEST_WORD...: boots a copy of the tree under systemd, in an emulated machine that
# has no network device, and runs pytest in its /cordon.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"
source scripts/tree.sh
tree=$1
shift

install_packages qemu-system-x86 e2fsprogs
in_tree "$tree" bash -c 'source /cordon/scripts/setup.sh; install_packages "$@"; apt-get clean' - \
    linux-image-cloud-amd64 systemd-sysv udev dbus python3-{pytest,pytest-timeout,jsonschema,yaml}
as_root install -m 644 tests/booted/tests.service "$tree/etc/systemd/system/"
printf 'python3 -m pytest -v --color=no --timeout 1800 %s\n' "${*@Q}" | as_root tee "$tree/tests.sh" >/dev/null

work=$(mktemp -d "$tree.XXXXXX")
trap 'rm -rf "$work"' EXIT
truncate -s 16G "$work/disk"
as_root mke2fs -q -t ext4 -d "$tree" "$work/disk"
as_root install -m 644 "$tree/vmlinuz" "$tree/initrd.img" "$work/"

kernel_line=(root=/dev/vda rw console=ttyS0 loglevel=1 panic=-1 mitigations=off
    systemd.show_status=error systemd.wants=tests.service systemd.getty_auto=no systemd.firstboot=off)
qemu-system-x86_64 -accel tcg -cpu Nehalem -smp "$(($(nproc) > 1 ? 2 : 1))" -m 4G -nodefaults \
    -nic none -display none -no-reboot -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
    -kernel "$work/vmlinuz" -initrd "$work/initrd.img" -append "${kernel_line[*]}" \
    -serial stdio -serial "file:$work/status" </dev/null
[[ $(<"$work/status") == passed* ]]
