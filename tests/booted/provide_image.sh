#!/usr/bin/env bash
# In a tree: builds deploy/Dockerfile into /image.tar, and installs Docker for the guest.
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
rm -f /base-image.tar /image.tar

# The name is the one that Compose would give it. Buildah's own rlimits can be above the host's.
buildah build --pull=never --format docker --network host -f deploy/Dockerfile -t deploy-cordon \
    --ulimit "nproc=$(ulimit -u)" --ulimit "nofile=$(ulimit -Hn)" .
buildah push --quiet deploy-cordon docker-archive:/image.tar:docker.io/library/deploy-cordon:latest
