#!/usr/bin/env bash
# boot.sh UNPACKED_KERNEL [PYTEST_WORD...], from the checkout: runs pytest in an emulated machine
# that has no network device and sees this host's files read-only.
set -euo pipefail
kernel=$1
shift

DEFAULT_TESTS=(tests/qemu tests/e2e/test_hogs.py tests/e2e/test_containment.py)
[[ $# -gt 0 ]] || set -- "${DEFAULT_TESTS[@]}"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
modules=$work/initrd/lib/modules/$(basename "$kernel"/lib/modules/*)
mkdir -p "$modules"
wanted='virtio(_ring|_pci.*)?|netfs|fscache|9p(net(_virtio)?)?|(unix|inet|tcp|udp)_diag'
find "$kernel" -regextype egrep -regex ".*/($wanted)\\.ko.*" -exec cp -t "$modules" {} +
cp /bin/busybox "$work/initrd/"
cp tests/qemu/init.sh "$work/initrd/init"
{
    printf 'cd %q\n' "$PWD"
    printf 'export PATH=%q CORDON_BUILD=%q\n' "$PATH" "${CORDON_BUILD:-build}"
    printf 'source tests/qemu/guest.sh %s\n' "${*@Q}"
} >"$work/initrd/command"
(cd "$work/initrd" && find . | cpio --quiet -o -H newc) >"$work/initrd.cpio"

# Two emulated cores on one real one would spin on each other's locks.
cores=$(($(nproc) > 1 ? 2 : 1))
qemu-system-x86_64 -accel tcg -cpu Nehalem -smp "$cores" -m 3G -nodefaults -nic none -display none -no-reboot \
    -kernel "$kernel"/boot/vmlinuz-* -initrd "$work/initrd.cpio" \
    -append 'console=ttyS0 loglevel=1 panic=-1 cgroup_no_v1=all mitigations=off' \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -serial stdio -serial "file:$work/status" </dev/null
[[ $(<"$work/status") == passed* ]]
