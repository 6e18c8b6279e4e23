#!/usr/bin/env bash
# In a tree: builds for arm64 into /build, and runs the unit tests under qemu-user.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"

libraries=(libpython3-dev:arm64 libcmocka-dev:arm64 pkgconf:arm64)
for name in "${BUILD_PACKAGES[@]}"; do
    [[ $name != *-dev || $name == python3-dev ]] || libraries+=("$name:arm64")
done
dpkg --add-architecture arm64
install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross make cmake qemu-user "${libraries[@]}"

build_into /build --toolchain cmake/arm64.cmake -DCORDON_TESTS=ON -DCORDON_WERROR=ON
ctest --test-dir /build --output-on-failure
qemu-aarch64 /build/cordon --help >/dev/null
