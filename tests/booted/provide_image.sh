#!/usr/bin/env bash
# In a tree: builds deploy/Dockerfile into /image.tar, and the stand-ins for the Compose file's other
# images into /postgres.tar and /haproxy.tar. It also installs Docker for the guest.
# Buildah needs no daemon, so it can build out here, where there is a network. /base-image.tar,
# a bare Debian 12, stands in for the registry's image.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"

install_packages buildah netavark docker.io docker-cli docker-compose apparmor
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs
trap 'buildah rm --all >/dev/null; buildah rmi --all --force >/dev/null' EXIT

base=$(buildah from scratch)
buildah add --quiet "$base" /base-image.tar /
buildah commit --quiet --rm "$base" docker.io/library/debian:12-slim
rm -f /base-image.tar

# build_image ARCHIVE NAME:TAG OPTION...
build_image() {
    # Buildah's own rlimits can be above the host's.
    buildah build --pull=never --format docker --network host -t "$2" \
        --ulimit "nproc=$(ulimit -u)" --ulimit "nofile=$(ulimit -Hn)" "${@:3}"
    rm -f "$1"
    buildah push --quiet "$2" "docker-archive:$1:docker.io/library/$2"
}

# The name is the one that Compose would give it.
build_image /image.tar deploy-cordon:latest -f deploy/Dockerfile .
for name in postgres haproxy; do
    build_image "/$name.tar" "$(grep -oE "$name:[0-9.]+$" deploy/compose.yaml)" \
        -f tests/booted/stand-ins.Dockerfile --target "$name" tests/booted
done
