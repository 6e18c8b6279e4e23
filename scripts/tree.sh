# shellcheck shell=bash
# Debian trees under build/, for what must not be tried on the host itself. Source setup.sh first.

# The host's own Debian mirror. With none, debootstrap has a default.
debian_mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

# make_tree SUITE TREE: the least that Debian can be. One that is already there is kept.
make_tree() {
    local suite=$1 tree=$2 mirror
    if [[ -d $tree ]]; then
        echo "Using $tree again. Delete it to start from a bare one." >&2
        return
    fi
    install_packages debootstrap debian-archive-keyring git util-linux
    mirror=$(debian_mirror)
    echo "Making a bare $suite in $tree" >&2
    as_root rm -rf --one-file-system "$tree.part"
    mkdir -p "$tree.part"
    # Every suite is made by the script of sid, also one newer than this debootstrap.
    as_root unshare --mount debootstrap --variant=minbase "$suite" "$tree.part" ${mirror:+"$mirror" sid} >"$tree.log" ||
        { tail "$tree.log" >&2 && return 1; }
    # The tree shares the host's network, so no package may start its daemon.
    printf '#!/bin/sh\nexit 101\n' | as_root install /dev/stdin "$tree.part/usr/sbin/policy-rc.d"
    echo force-unsafe-io | as_root install -m 644 /dev/stdin "$tree.part/etc/dpkg/dpkg.cfg.d/unsafe-io"
    # The tree uses the host's mirror, so it trusts that as far as the host does.
    apt-config dump Acquire::Check-Valid-Until |
        as_root install -m 644 /dev/stdin "$tree.part/etc/apt/apt.conf.d/mirror"
    if [[ -d /usr/local/share/ca-certificates ]]; then
        as_root cp -rL /usr/local/share/ca-certificates "$tree.part/usr/local/share/"
    fi
    as_root mv "$tree.part" "$tree"
}

# clone_into TREE: the last commit, as /cordon.
clone_into() {
    as_root rm -rf --one-file-system "$1/cordon"
    as_root git clone -q --no-hardlinks . "$1/cordon"
}

in_tree() {
    as_root scripts/enter-tree.sh "$@"
}
